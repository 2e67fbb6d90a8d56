package integration

import (
	"context"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAServedSiteCarriesOnOnceItsDiskHasRoom(t *testing.T) {
	c := startChain(t, plainTCP)
	id, release := c.holdUpgrade()
	pid := c.data.processes[0].cmd.Process.Pid
	var roomy unix.Rlimit
	c.check(unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &roomy))
	// The site's log is smaller than this, and that of its store is larger.
	c.check(unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 64 << 10, Max: roomy.Max}, nil))
	c.says(c.data.run(1, "halt"), "its disk is full")
	release()
	eventually(t, "the site logs the cause", func(context.Context) bool { return strings.Contains(c.data.log(), "nothing can be recorded") })
	eventually(t, "the change shows the cause", func(context.Context) bool {
		return strings.Contains(c.data.run(0, "changes", "show", id).stdout, "its disk is full")
	})
	c.wantRan(chainUpgrade[:3]...)

	c.check(unix.Prlimit(pid, unix.RLIMIT_FSIZE, &roomy, nil))
	c.finish(c.data, id)
	c.wantRan(chainUpgrade...)
}
