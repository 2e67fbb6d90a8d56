package integration

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// terminal returns the two ends of a pseudo-terminal.
func (c *chain) terminal() (keyboard, stdin *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	c.check(err)
	c.t.Cleanup(func() { _ = keyboard.Close() })
	c.check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	c.check(err)
	stdin, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	c.check(err)
	c.t.Cleanup(func() { _ = stdin.Close() })
	return keyboard, stdin
}

func TestAPersonIsAskedAgainWhenTheStateMovesBeforeTheyAnswer(t *testing.T) {
	c := startChain(t, plainTCP)
	cmd := c.web.command("apply", "--goals", "restart-shop.yaml")
	keyboard, stdin := c.terminal()
	cmd.Stdin = stdin
	client := c.begin(cmd)
	client.await("Apply this plan?")
	c.data.run(0, "apply", "--goals", "db-v2.yaml", "--yes")
	fmt.Fprintln(keyboard, "y")
	client.await("This is how it stands now.\nApply this plan?")
	c.wantRan(chainUpgrade...)
	fmt.Fprintln(keyboard, "y")
	c.says(client.end(0), "serving v1 → serving v1", "serving v2 → serving v2")
	c.wantRan(append(chainUpgrade, "shop-stop v2", "shop-start v2")...)
}

func TestATerminalGetsColorUnlessNoColorIsSet(t *testing.T) {
	t.Parallel()
	for noColor, want := range map[string]bool{"": true, "1": false} {
		t.Run("NO_COLOR="+noColor, func(t *testing.T) {
			c := newChain(t, plainTCP)
			cmd := c.inOneProcess("apply", "--goals", "lamp.yaml", "--yes")
			screen, stdout := c.terminal()
			cmd.Stdout, cmd.Env = stdout, append(os.Environ(), "TERM=xterm", "NO_COLOR="+noColor)
			c.check(errors.Join(cmd.Run(), stdout.Close()))
			shown, _ := io.ReadAll(screen) // It ends with an error, once the other end is closed.
			if strings.Contains(string(shown), "\x1b[32mdone") != want || !strings.Contains(string(shown), "Done: ") {
				t.Errorf("with NO_COLOR=%s it shows %q", noColor, shown)
			}
		})
	}
}
