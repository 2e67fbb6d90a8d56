package rpc

import (
	"context"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
)

// refuseNUL keeps a NUL out of people's requests, before anything is under way: neither PostgreSQL's
// text nor an action's environment can hold one. What is only shown to people may have any character.
func refuseNUL(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if !isPublic(info.FullMethod) {
		return handle(ctx, request)
	}
	err := protorange.Range(request.(proto.Message).ProtoReflect(), func(at protopath.Values) error {
		if text, _ := at.Index(-1).Value.Interface().(string); !strings.ContainsRune(text, 0) {
			return nil
		}
		field := strings.TrimPrefix(at.Path[1:].String(), ".")
		if field == "comment" || field == "message" {
			return nil
		}
		return BadField(field, field+" has a NUL character")
	})
	if err != nil {
		return nil, err
	}
	return handle(ctx, request)
}

// BadField is the error for a request with one wrong field.
func BadField(field, message string) error {
	violation := &errdetails.BadRequest_FieldViolation{Field: field, Description: message}
	// Only the code OK can't have details.
	detailed, _ := status.New(codes.InvalidArgument, message).WithDetails(&errdetails.BadRequest{
		FieldViolations: []*errdetails.BadRequest_FieldViolation{violation},
	})
	return detailed.Err()
}
