package statestore

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"
)

const (
	// DefaultTerm leaves a holder that gives up the time to end its actions before another takes over.
	DefaultTerm = 30 * time.Second
	// standbyPause is how often a standby asks for the site.
	standbyPause = 500 * time.Millisecond
)

// Tenure is the terms on which a process holds a PostgreSQL store. A folder is always held whole.
type Tenure struct {
	// Site is empty for all sites.
	Site string
	// Term is how long the holder may be silent before another takes over.
	Term time.Duration
	// Standby waits for its turn, also while the database is away.
	Standby bool
	Logger  *slog.Logger
}

func (t Tenure) withDefaults() Tenure {
	t.Term, t.Logger = cmp.Or(t.Term, DefaultTerm), cmp.Or(t.Logger, slog.Default())
	return t
}

// Hold opens a store for a served site, and creates it if there is none.
func Hold(ctx context.Context, location Location, tenure Tenure) (*Database, error) {
	db := newDatabase(location, ReadWrite, tenure)
	for said, seen := "", false; ; {
		err := db.create()
		if err == nil {
			return db, nil
		}
		// A database that has never answered is more likely misnamed than away.
		seen = seen || errors.Is(err, ErrInUse)
		if !tenure.Standby || !seen || !errors.Is(err, ErrInUse) && !location.isAway(err) {
			return nil, db.describe(err)
		}
		if why := err.Error(); why != said {
			said = why
			db.tenure.Logger.Info("standing by", "site", tenure.Site, "store", location.String(), "because", why)
		}
		select {
		case <-time.After(standbyPause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
