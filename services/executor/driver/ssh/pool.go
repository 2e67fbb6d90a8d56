package ssh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/driver"
)

const (
	// sessionsPerConnection and handshakesPerServer stay below the ten that sshd allows of each by default.
	sessionsPerConnection, handshakesPerServer = 8, 8
	// redials is how often a server that is busy with others' handshakes is tried, over about a minute.
	redials = 16
	// longestDial is for an action with no timeout, or a longer one.
	longestDial = time.Minute
	// socketFolder is not $TMPDIR, which may be too long for the path of a socket.
	socketFolder = "/tmp"
)

// Pool shares connections between actions.
type Pool struct {
	life context.Context
	end  context.CancelFunc

	mu          sync.Mutex
	dir         string
	connections []*connection
	// handshakes is by first hop.
	handshakes map[string]*semaphore.Weighted
}

// NewPool returns one with no connection yet. Close it when done.
func NewPool() *Pool {
	life, end := context.WithCancel(context.Background())
	return &Pool{life: life, end: end, handshakes: map[string]*semaphore.Weighted{}}
}

// connection is a master process of ssh, which ends by itself after a minute without a session.
type connection struct {
	target target
	// socket is its ControlPath. With another user or host, ssh finds no master there, and logs in by itself.
	socket   string
	route    atomic.Pointer[route]
	dialing  singleflight.Group
	sessions int
}

// Session is a place on a connection.
type Session struct {
	pool       *Pool
	connection *connection
}

// Open returns once the host has answered. If it fails, nothing has run there. The timeout, unless it is 0,
// is for one try, and not for the wait for a turn.
func (p *Pool) Open(ctx context.Context, host *tuttiv1.Host, timeout time.Duration) (*Session, error) {
	c, err := p.reserve(targetOf(host))
	if err != nil {
		return nil, err
	}
	s := &Session{p, c}
	select {
	case dialed := <-c.dialing.DoChan("", func() (any, error) { return nil, p.dial(c, min(cmp.Or(timeout, longestDial), longestDial)) }):
		err = dialed.Err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("%w to %s: %w", driver.ErrUnreachable, host.GetAddress(), err)
	}
	return s, nil
}

func (p *Pool) reserve(t target) (*connection, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A site may well outlive a folder in /tmp.
	if _, err := os.Stat(p.dir); err != nil {
		if p.dir, err = os.MkdirTemp(socketFolder, "tutti-ssh"); err != nil {
			return nil, err
		}
		p.connections = nil
	}
	arguments := t.arguments()
	i := slices.IndexFunc(p.connections, func(c *connection) bool {
		return c.sessions < sessionsPerConnection && c.target.address == t.address && slices.Equal(c.target.arguments(), arguments)
	})
	if i < 0 {
		i = len(p.connections)
		p.connections = append(p.connections, &connection{target: t, socket: filepath.Join(p.dir, strconv.Itoa(i)+"-%C")})
		p.connections[i].route.Store(&route{})
	}
	p.connections[i].sessions++
	return p.connections[i], nil
}

// Close ends the connections.
func (p *Pool) Close() {
	p.end()
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing errgroup.Group
	closing.SetLimit(handshakesPerServer)
	for _, c := range p.connections {
		closing.Go(func() error {
			ctx, cancel := context.WithTimeout(context.Background(), stopSlack)
			defer cancel()
			return c.command(ctx, slices.Concat([]string{"-O", "exit"}, c.options("no"), c.target.arguments())).Run()
		})
	}
	_, _ = closing.Wait(), os.RemoveAll(p.dir)
	p.dir, p.connections = "", nil
}

func (c *connection) options(master string) []string {
	return slices.Concat([]string{"-oControlMaster=" + master, "-oControlPath=" + c.socket, "-oControlPersist=60"}, strict, c.route.Load().proxy)
}

func (c *connection) command(ctx context.Context, arguments []string) *exec.Cmd {
	command := newCommand(ctx, arguments)
	command.Env = c.route.Load().unsent(os.Environ())
	return command
}

func newCommand(ctx context.Context, arguments []string) *exec.Cmd {
	command := exec.CommandContext(ctx, "ssh", arguments...)
	// With no terminal, not even a jump host can prompt.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	// A proxy command keeps standard error open for as long as the master lives.
	command.WaitDelay = 100 * time.Millisecond
	return command
}

// dial makes sure that a connection's master is there.
func (p *Pool) dial(c *connection, timeout time.Duration) error {
	if sockets, _ := filepath.Glob(strings.Replace(c.socket, "%C", "*", 1)); len(sockets) > 0 {
		return c.greet(p.life, timeout)
	}
	ctx, cancel := context.WithTimeout(p.life, longestDial)
	defer cancel()
	r, err := routeTo(ctx, c.target, "", 0)
	if err != nil {
		return err
	}
	c.route.Store(&r)
	p.mu.Lock()
	turns := cmp.Or(p.handshakes[r.firstHop], semaphore.NewWeighted(handshakesPerServer))
	p.handshakes[r.firstHop] = turns
	p.mu.Unlock()
	if err := turns.Acquire(p.life, 1); err != nil {
		return err
	}
	defer turns.Release(1)
	pauses := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: 5 * time.Second}
	_, _ = backoff.Retry(p.life, func() (struct{}, error) {
		if err = c.greet(p.life, timeout); errors.As(err, new(dropped)) && r.proxy != nil {
			// A master that is to persist discards what its jump hosts say.
			err = cmp.Or(c.greet(p.life, timeout, "-oControlPath=none", "-oControlPersist=no"), err)
		}
		if errors.As(err, new(dropped)) {
			return struct{}{}, err
		}
		return struct{}{}, nil
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(redials))
	return err
}

// greet runs a command that does nothing, since only an answer shows that a master's connection is alive.
func (c *connection) greet(ctx context.Context, timeout time.Duration, options ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it hasn't answered within %v", timeout))
	defer cancel()
	var said bytes.Buffer
	command := c.command(ctx, slices.Concat(options, c.options("auto"), c.target.arguments(), []string{"true"}))
	command.Stderr = &said
	if err := command.Run(); command.ProcessState == nil || !command.ProcessState.Success() {
		return cmp.Or(context.Cause(ctx), explain(said.String(), err))
	}
	return nil
}

// dropped is the error of a connection that a server has closed before the login, as one does that has too many such.
type dropped struct{ error }

var (
	closedPattern  = regexp.MustCompile(`kex_exchange_identification|Connection (closed|reset) by|banner exchange`)
	refusedPattern = regexp.MustCompile(`open failed|Permission denied|verification failed|connect to host|resolve hostname|authentication failures`)
)

func explain(said string, err error) error {
	switch said = strings.Join(strings.Fields(said), " "); {
	case strings.Contains(said, "HOST IDENTIFICATION HAS CHANGED"):
		return errChangedKey
	case strings.Contains(said, "host key is known for"):
		return errUnknownKey
	case closedPattern.MatchString(said) && !refusedPattern.MatchString(said):
		return dropped{fmt.Errorf("%.500s", said)}
	case said != "":
		return fmt.Errorf("%.500s", said)
	}
	return err
}

var (
	errChangedKey = errors.New("its host key has changed, or that of a jump host has, and is not the one in known_hosts")
	errUnknownKey = errors.New("its host key is unknown, or that of a jump host is: check it, and add it to known_hosts")
)

// Close gives the place back.
func (s *Session) Close() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.connection.sessions--
}

// Options lets another program's ssh, scp or sftp use the connection, if it asks for the same user.
func (s *Session) Options() []string {
	return slices.Concat(s.connection.options("no"), s.connection.target.options)
}

// Unsent leaves out of an environment what ssh would pass on to the host.
func (s *Session) Unsent(environment []string) []string {
	return s.connection.route.Load().unsent(environment)
}

func (s *Session) shell() []string {
	return slices.Concat(s.connection.options("no"), s.connection.target.arguments(), []string{"exec sh"})
}
