// Package link turns a channel that loses, repeats and reorders batches into one that delivers
// every message once and in order. It does no I/O and reads no clock.
//
// One Outbox and one Inbox make a link, in one direction:
//
//	outbox.Push(messages...)
//	batch, _ := outbox.Pending(limit)  // again after a timeout, as often as it takes
//	fresh := inbox.Accept(batch)       // at the other site
//	outbox.Acknowledge(inbox.Ack())    // back at this one
package link

// Batch is a stretch of one outbox's messages, which are numbered from 0.
type Batch[M any] struct {
	// Epoch tells the lives of a sender apart: each restart takes a higher one.
	Epoch uint64
	// First is the number of Messages[0]. It is always the oldest that isn't acknowledged, so a
	// batch never leaves a gap, and an inbox that has lost its memory can start from any.
	First    uint64
	Messages []M
}

// Ack says that every message of an epoch before Next has arrived.
type Ack struct {
	Epoch, Next uint64
}

// Outbox keeps the messages for one other site until they are acknowledged.
type Outbox[M any] struct {
	epoch, first uint64
	messages     []M
}

// NewOutbox starts a sender's life. The epoch must be higher than that of any earlier life.
func NewOutbox[M any](epoch uint64) *Outbox[M] { return &Outbox[M]{epoch: epoch} }

// Push queues messages.
func (o *Outbox[M]) Push(messages ...M) { o.messages = append(o.messages, messages...) }

// Len counts the messages that aren't acknowledged.
func (o *Outbox[M]) Len() int { return len(o.messages) }

// Pending returns the oldest messages that aren't acknowledged, at most limit of them, and whether
// there are any. The batch stays valid whatever happens to the outbox.
func (o *Outbox[M]) Pending(limit int) (Batch[M], bool) {
	n := min(limit, len(o.messages))
	return Batch[M]{Epoch: o.epoch, First: o.first, Messages: o.messages[:n:n]}, n > 0
}

// Acknowledge forgets the messages that have arrived. A late or repeated ack does nothing.
func (o *Outbox[M]) Acknowledge(ack Ack) {
	if ack.Epoch != o.epoch || ack.Next <= o.first {
		return
	}
	n := min(ack.Next-o.first, uint64(len(o.messages)))
	o.first += n
	if o.messages = o.messages[n:]; len(o.messages) == 0 {
		o.messages = nil
	}
}

// Inbox drops what it has seen already from one other site. Its zero value is ready for use.
type Inbox[M any] struct {
	seen Ack
}

// Fresh returns the messages of a batch that haven't arrived before, and changes nothing.
func (in *Inbox[M]) Fresh(batch Batch[M]) []M {
	switch {
	case batch.Epoch < in.seen.Epoch:
		return nil
	case batch.Epoch > in.seen.Epoch || batch.First >= in.seen.Next:
		return batch.Messages
	}
	return batch.Messages[min(in.seen.Next-batch.First, uint64(len(batch.Messages))):]
}

// Accept returns the fresh messages of a batch, and counts them as arrived.
func (in *Inbox[M]) Accept(batch Batch[M]) []M {
	fresh := in.Fresh(batch)
	if len(fresh) > 0 {
		in.seen = Ack{Epoch: batch.Epoch, Next: batch.First + uint64(len(batch.Messages))}
	}
	return fresh
}

// Ack is the answer to any batch, fresh or not.
func (in *Inbox[M]) Ack() Ack { return in.seen }
