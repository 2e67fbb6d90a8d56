package render

import (
	"fmt"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// downtime sums the outages of one port.
type downtime struct {
	name  string
	times int
	total time.Duration
	// stays says that the last outage never ends.
	stays bool
}

func downtimes(c *tuttiv1.ComponentPlan) []*downtime {
	var ports []*downtime
	byName := map[string]*downtime{}
	for _, outage := range c.GetOutages() {
		port := byName[outage.GetPort()]
		if port == nil {
			port = &downtime{name: outage.GetPort()}
			byName[port.name], ports = port, append(ports, port)
		}
		if outage.GetEnd() == nil {
			port.stays = true
		} else {
			port.times++
			port.total += outage.GetEnd().AsDuration() - outage.GetStart().AsDuration()
		}
	}
	return ports
}

func (d *downtime) String() string {
	length := "for about " + Duration(d.total)
	if d.total == 0 {
		length = "for a moment"
	}
	switch {
	case d.stays:
		return "for good"
	case d.times > 1:
		return fmt.Sprintf("%d times, %s in all", d.times, length)
	}
	return length
}
