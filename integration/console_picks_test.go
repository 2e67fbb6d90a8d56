package integration

import (
	"net/http"
	"testing"
)

func TestTheConsoleShowsThatAPortPicks(t *testing.T) {
	c := newChain(t, plainTCP)
	c.edit("web.yaml", "backend: api/api.http", "backend: {to: api/api.http, picks: true}")
	run(t, c.inOneProcess("apply", "--yes"), 0)
	address, _ := c.console(command(t, c.dir, "console"))
	webCall{address: address + "component?name=web/shop"}.want(t, http.StatusOK, "picks by version")
}
