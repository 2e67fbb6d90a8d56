// Package queue is a typed priority queue over container/heap.
package queue

import "container/heap"

// Queue hands out its least item first.
type Queue[T any] struct{ items items[T] }

// New returns an empty queue. For repeatable results, compare must not call two items equal.
func New[T any](compare func(a, b T) int) *Queue[T] { return &Queue[T]{items[T]{compare: compare}} }

// Len is the number of items.
func (q *Queue[T]) Len() int { return q.items.Len() }

// Push adds an item.
func (q *Queue[T]) Push(item T) {
	q.items.list = append(q.items.list, item)
	heap.Fix(&q.items, q.Len()-1)
}

// Pop removes the least item. The queue must not be empty.
func (q *Queue[T]) Pop() T {
	least := q.items.list[0]
	heap.Pop(&q.items)
	return least
}

// items moves values in and out through its list, so that heap never boxes one.
type items[T any] struct {
	list    []T
	compare func(a, b T) int
}

func (h *items[T]) Len() int           { return len(h.list) }
func (h *items[T]) Less(i, j int) bool { return h.compare(h.list[i], h.list[j]) < 0 }
func (h *items[T]) Swap(i, j int)      { h.list[i], h.list[j] = h.list[j], h.list[i] }
func (h *items[T]) Push(item any)      { h.list = append(h.list, item.(T)) }

func (h *items[T]) Pop() any {
	h.list = h.list[:len(h.list)-1]
	return nil
}
