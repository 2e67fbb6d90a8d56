package logs

import (
	"errors"
	"io"

	"google.golang.org/grpc"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Server serves the logs of one site.
type Server struct {
	tuttiv1.UnimplementedLogServiceServer

	Site string
	Book *Book
}

// ReadLogs implements the RPC.
func (s Server) ReadLogs(request *tuttiv1.ReadLogsRequest, stream tuttiv1.LogService_ReadLogsServer) error {
	return s.Book.Read(stream.Context(), s.Site, request, stream.Send)
}

// Relay serves the logs of an executor in another process.
type Relay struct {
	tuttiv1.UnimplementedLogServiceServer

	Executor tuttiv1.LogServiceClient
}

// ReadLogs implements the RPC. A person is told at once that the executor is down.
func (r Relay) ReadLogs(request *tuttiv1.ReadLogsRequest, stream tuttiv1.LogService_ReadLogsServer) error {
	source, err := r.Executor.ReadLogs(stream.Context(), request, grpc.WaitForReady(false))
	if err != nil {
		return err
	}
	return Copy(source, stream.Send)
}

// Copy passes on all of a call's responses.
func Copy(source tuttiv1.LogService_ReadLogsClient, send Send) error {
	for {
		response, err := source.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = send(response)
		}
		if err != nil {
			return err
		}
	}
}
