package rpc_test

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tutti-mesh/tutti/services/internal/rpc"
)

func TestChunksAreBoundedByBytesAndByItems(t *testing.T) {
	for _, c := range []struct{ kibibytes, want []int }{
		{nil, nil},
		{[]int{400, 400, 400, 5000, 1}, []int{2, 1, 1, 1}},
		{[]int{5000}, []int{1}},
		{make([]int, 1025), []int{1024, 1}},
	} {
		var items []*wrapperspb.BytesValue
		for _, size := range c.kibibytes {
			items = append(items, wrapperspb.Bytes(make([]byte, size<<10)))
		}
		chunks := rpc.Chunks(items)
		var got []int
		for _, chunk := range chunks {
			got = append(got, len(chunk))
		}
		if !slices.Equal(got, c.want) || !slices.Equal(slices.Concat(chunks...), items) {
			t.Errorf("the chunks have %v items, want %v", got, c.want)
		}
	}
}
