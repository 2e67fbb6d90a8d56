package values

import (
	"bytes"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"sync"
)

const (
	saltBytes = 16
	// rounds makes each guess at a weak secret cost milliseconds, for someone who has the store.
	rounds = 20_000
)

// Fingerprints tells whether secrets have changed. Its zero value is ready.
type Fingerprints struct {
	mu sync.Mutex
	// known has the fingerprints so far, by the content's hash. Replicas that share a secret share its first.
	known map[[sha256.Size]byte][][]byte
}

// Of returns the fingerprint of a secret, with the salt of the one that was applied, if any.
func (f *Fingerprints) Of(secret string, applied []byte) []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	content := sha256.Sum256([]byte(secret))
	salted := func(salt []byte) []byte {
		for _, known := range f.known[content] {
			if bytes.HasPrefix(known, salt) {
				return known
			}
		}
		hash, _ := pbkdf2.Key(sha256.New, secret, salt, rounds, sha256.Size) // The sizes are valid.
		if f.known == nil {
			f.known = map[[sha256.Size]byte][][]byte{}
		}
		fingerprint := append(bytes.Clone(salt), hash...)
		f.known[content] = append(f.known[content], fingerprint)
		return fingerprint
	}
	if len(applied) > saltBytes {
		return salted(applied[:saltBytes])
	}
	if known := f.known[content]; len(known) > 0 {
		return known[0]
	}
	return salted([]byte(rand.Text()[:saltBytes]))
}
