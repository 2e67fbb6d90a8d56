package lock_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-mesh/tutti/services/internal/lock"
)

func TestWaitersTakeTurnsWhileVirtualTimePasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			mu      lock.Mutex
			holders sync.WaitGroup
			order   []int
		)
		began := time.Now()
		for i := range 4 {
			holders.Go(func() {
				mu.Lock()
				defer mu.Unlock()
				time.Sleep(time.Hour)
				order = append(order, i)
			})
			synctest.Wait()
		}
		holders.Wait()
		if !slices.Equal(order, []int{0, 1, 2, 3}) || time.Since(began) != 4*time.Hour {
			t.Errorf("they held it in the order %v, for %v in all", order, time.Since(began))
		}
	})
}
