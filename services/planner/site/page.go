package site

import (
	"cmp"
	"encoding/base64"
	"slices"

	"github.com/tutti-mesh/tutti/services/internal/rpc"
)

const defaultPageSize = 50

type pageRequest interface {
	GetPageSize() uint32
	GetPageToken() string
}

// page returns the items that a request asks for, by key. A token holds the last key of its page,
// so nothing is skipped or repeated when the list changes between calls.
func page[T any](req pageRequest, items []T, key func(T) string) (found []T, next string, err error) {
	after, err := base64.RawURLEncoding.DecodeString(req.GetPageToken())
	if err != nil {
		return nil, "", rpc.BadField("page_token", "the page token is not one that this list gave")
	}
	found = slices.SortedFunc(slices.Values(items), func(a, b T) int { return cmp.Compare(key(a), key(b)) })
	found = slices.DeleteFunc(found, func(item T) bool { return key(item) <= string(after) })
	size := int(cmp.Or(req.GetPageSize(), defaultPageSize))
	if len(found) <= size {
		return found, "", nil
	}
	return found[:size], base64.RawURLEncoding.EncodeToString([]byte(key(found[size-1]))), nil
}
