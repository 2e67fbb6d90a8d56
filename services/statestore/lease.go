package statestore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// lease is a process's row in the table `leases`. Every write holds a lock on that row, and a
// takeover deletes it, so no write can follow a takeover. Only the server's clock says when it is over.
type lease struct {
	Tenure

	holder string
	config *pgx.ConnConfig
	// conn is for the lease alone, so that a long write doesn't delay its renewal.
	conn    *sql.DB
	lose    func(error)
	stop    context.CancelFunc
	keeping sync.WaitGroup

	mu sync.Mutex
	// asked is when the last renewal that succeeded was sent, and watched is whether it found a standby.
	asked   time.Time
	watched bool
	// wires ends the connections that have been made so far.
	wires    context.Context
	cutWires context.CancelFunc
}

var errTakenOver = fmt.Errorf("%w: another process has taken over", ErrFenced)

func newLease(at *Postgres, tenure Tenure, lose func(error)) *lease {
	l := &lease{Tenure: tenure, holder: "tutti " + rand.Text(), config: at.config.Copy(), lose: lose}
	l.wires, l.cutWires = context.WithCancel(context.Background())
	l.config.RuntimeParams["application_name"] = l.holder
	l.config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		wire, err := at.config.DialFunc(ctx, network, address)
		if err == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			context.AfterFunc(l.wires, func() { _ = wire.Close() })
		}
		return wire, err
	}
	l.conn = connect(l.config)
	return l
}

// hangUp fails the statements that wait for a silent server. TCP would take minutes.
func (l *lease) hangUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cutWires()
	l.wires, l.cutWires = context.WithCancel(context.Background())
}

// patiently gives an exchange with the server a fifth of the term.
func (l *lease) patiently(exchange func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), l.Term/5)
	defer cancel()
	hungUp := make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		l.hangUp()
		close(hungUp)
	})
	err := exchange(ctx)
	if !spare() {
		if <-hungUp; err != nil {
			return fmt.Errorf("no answer in %v: %w", l.Term/5, ctx.Err())
		}
	}
	return err
}

// keep renews the lease until ctx ends. Where the server can't be reached and a standby waits, it
// gives up after half the term, so that its actions have ended before the standby begins.
func (l *lease) keep(ctx context.Context) {
	for away := false; ; {
		select {
		case <-time.After(l.Term / 10):
		case <-ctx.Done():
			return
		}
		err := l.renew()
		switch stale, watched := l.standing(); {
		case errors.Is(err, ErrFenced):
			return
		case err != nil && stale && watched:
			l.lose(fmt.Errorf("%w: it has lost touch with the database, and leaves the site to its standby: %w", ErrFenced, err))
			l.hangUp()
			return
		case err != nil && !away:
			l.Logger.Warn("the database is away; waiting for it", "error", err)
		case err == nil && away:
			l.Logger.Info("the database is back")
		}
		away = err != nil
	}
}

func (l *lease) standing() (stale, watched bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The monotonic clock stands still while a machine sleeps, and the other can be set back.
	return max(time.Since(l.asked), time.Since(l.asked.Round(0))) > l.Term/2, l.watched
}

func (l *lease) renew() error {
	asked, watched := time.Now(), false
	err := l.patiently(func(ctx context.Context) error {
		return l.conn.QueryRowContext(ctx, `UPDATE leases SET renewed = now() WHERE holder = $1
			RETURNING coalesce(watched + term > now(), FALSE)`, l.holder).Scan(&watched)
	})
	if err != nil {
		return l.lostIfGone(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if watched && !l.watched {
		l.Logger.Info("a standby is waiting", "site", l.Site)
	} else if l.watched && !watched {
		l.Logger.Warn("the standby is gone", "site", l.Site)
	}
	l.asked, l.watched = asked, watched
	return nil
}

func (l *lease) lostIfGone(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		l.lose(errTakenOver)
		return errTakenOver
	}
	return err
}

func (l *lease) begin(conn *sql.DB, writing bool) (*sql.Tx, error) {
	tx, err := unclaimed{}.begin(conn, writing)
	if err != nil {
		return nil, err
	}
	fence := `SELECT 1 FROM leases WHERE holder = $1`
	if writing {
		// The row's lock holds off a takeover and no renewal. The other keeps a write that is
		// repeated behind its first try, which may live on in the server.
		fence = `SELECT pg_advisory_xact_lock(hashtextextended(holder, 0)) FROM leases WHERE holder = $1 FOR KEY SHARE`
	}
	if err := tx.QueryRow(fence, l.holder).Scan(new(string)); err != nil {
		_ = tx.Rollback()
		return nil, l.lostIfGone(err)
	}
	return tx, nil
}

func (l *lease) confirm() error {
	if stale, _ := l.standing(); stale {
		return l.renew()
	}
	return nil
}

// release lets a standby begin at once. If the server is away, the lease runs out instead.
func (l *lease) release() error {
	l.stop()
	l.keeping.Wait()
	_ = l.patiently(func(ctx context.Context) error {
		_, err := l.conn.ExecContext(ctx, `DELETE FROM leases WHERE holder = $1`, l.holder)
		return err
	})
	_ = l.conn.Close()
	return nil
}
