package rpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

const (
	// MaxAnswerBytes is the most that a gRPC client takes by default.
	MaxAnswerBytes = 4 << 20
	// chunkBytes leaves room for what a response has besides its chunk.
	chunkBytes, chunkItems = MaxAnswerBytes / 4, 1024
)

// Fits reports whether a client with gRPC's defaults takes an answer.
func Fits(answer proto.Message) bool { return proto.Size(answer) <= MaxAnswerBytes }

// Chunks divides a list among the responses of a stream.
func Chunks[M proto.Message](items []M) (chunks [][]M) {
	first, bytes := 0, 0
	for i, item := range items {
		size := proto.Size(item)
		if bytes += size; i > first && (bytes > chunkBytes || i-first == chunkItems) {
			chunks, first, bytes = append(chunks, items[first:i:i]), i, size
		}
	}
	if first < len(items) {
		chunks = append(chunks, items[first:])
	}
	return chunks
}

// fitPage asks a list for fewer items until their page fits. So no list has to count bytes itself.
func fitPage(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	asked := request.(proto.Message).ProtoReflect()
	pageSize := asked.Descriptor().Fields().ByName("page_size")
	// A caller that asks for a whole survey looks for no further page.
	if survey, ok := request.(*tuttiv1.SurveyRequest); ok && survey.GetPageSize() == 0 || pageSize == nil || !isPublic(info.FullMethod) {
		return handle(ctx, request)
	}
	for {
		answer, err := handle(ctx, request)
		if err != nil {
			return nil, err
		}
		page := answer.(proto.Message)
		items, bytes := countItems(page), proto.Size(page)
		if bytes <= MaxAnswerBytes || items <= 1 {
			return page, nil
		}
		// It aims lower, since items differ in size.
		asked.Set(pageSize, protoreflect.ValueOfUint32(uint32(max(1, items*(MaxAnswerBytes*3/4)/bytes))))
	}
}

// countItems goes by a page's first list.
func countItems(page proto.Message) int {
	if survey, ok := page.(*tuttiv1.SurveyResponse); ok {
		return len(survey.GetComponents())
	}
	fields := page.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if fields.Get(i).IsList() {
			return page.ProtoReflect().Get(fields.Get(i)).List().Len()
		}
	}
	return 0
}
