//go:build ci

package integration

import (
	"os/exec"
	"testing"
)

func TestGrpcurlAloneDoesWhatTheDocsShow(t *testing.T) {
	t.Parallel()
	run(t, exec.CommandContext(t.Context(), "make", "-C", root, "bin/tools/grpcurl"), 0)
	runAsShown(t, apiSection(t, "With grpcurl"))
}

func TestGrpcurlAloneRollsBack(t *testing.T) {
	t.Parallel()
	run(t, exec.CommandContext(t.Context(), "make", "-C", root, "bin/tools/grpcurl"), 0)
	runAsShown(t, apiSection(t, "Rolling back"))
}
