package statestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"
)

// take gets the lease and keeps it, or fails with ErrInUse.
func (l *lease) take() error {
	// The server needs a moment to notice that a process has been killed.
	const tries, pause = 5, 100 * time.Millisecond
	err := l.patiently(l.tryToTake)
	for try := 1; try < tries && errors.Is(err, ErrInUse) && !l.Standby; try++ {
		time.Sleep(pause)
		err = l.patiently(l.tryToTake)
	}
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.keeping.Go(func() { l.keep(ctx) })
	return nil
}

// rival is the holder of a lease that overlaps this one.
type rival struct {
	holder, process string
	expired         bool
	// vanished means that it has no connection, though the server has been up since its last renewal.
	vanished bool
}

func (l *lease) tryToTake(ctx context.Context) error {
	l.asked = time.Now()
	tx, err := l.conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, leasesLock); err != nil {
		return err
	}
	rivals, err := queryRows(tx, func(rows *sql.Rows) (r rival, err error) {
		err = rows.Scan(&r.holder, &r.process, &r.expired, &r.vanished)
		return r, err
	}, `SELECT holder, process, renewed + term < now(),
			renewed > pg_postmaster_start_time() AND NOT EXISTS (SELECT 1 FROM pg_stat_activity WHERE application_name = holder)
		FROM leases WHERE $1 IN (site, '') OR site = '' ORDER BY site FOR NO KEY UPDATE`, l.Site)
	if err != nil {
		return err
	}
	for _, r := range rivals {
		// One that has vanished may only be cut off. Whoever starts a process by hand knows better than a standby.
		if !r.expired && (l.Standby || !r.vanished) {
			return errors.Join(fmt.Errorf("%w (%s)", ErrInUse, r.process), l.watch(tx, r))
		}
	}
	for _, r := range rivals {
		if err := r.depose(ctx, tx); err != nil {
			return err
		}
	}
	host, _ := os.Hostname() // It only helps people to find the process.
	_, err = tx.ExecContext(ctx, `INSERT INTO leases (site, holder, process, term, renewed) VALUES ($1, $2, $3, $4, now())`,
		l.Site, l.holder, fmt.Sprintf("process %d on %s", os.Getpid(), host), l.Term)
	if err != nil {
		return err
	}
	return tx.Commit()
}

// watch tells a holder that it has a standby.
func (l *lease) watch(tx *sql.Tx, r rival) error {
	if !l.Standby {
		return nil
	}
	if _, err := tx.Exec(`UPDATE leases SET watched = now() WHERE holder = $1`, r.holder); err != nil {
		return err
	}
	return tx.Commit()
}

// depose first ends the rival's connections, since it may be frozen in the middle of a write.
func (r rival) depose(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx,
		`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND usename = current_user`, r.holder)
	if err == nil {
		_, err = tx.ExecContext(ctx, `DELETE FROM leases WHERE holder = $1`, r.holder)
	}
	return err
}
