package oracle

import (
	"fmt"
	"slices"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// dependency is one use port's share of the invariant.
type dependency struct {
	user      *component
	port      int
	atLeast   int
	providers []provider
	// parties holds the user and the providers, each once.
	parties components
}

type provider struct {
	component, port int
	// accepted holds, for each version of the user, the provider's versions that will do.
	accepted []set
}

func (d *dependency) String() string {
	return d.user.name + "." + d.user.ports[d.port]
}

// served reports whether the invariant holds for this port, given every component's view.
func (d *dependency) served(views []view) bool {
	mine := views[d.user.index].versionsOf(d.port)
	if mine == 0 {
		return true
	}
	serving := 0
	for _, p := range d.providers {
		theirs := views[p.component].versionsOf(p.port)
		serves := theirs != 0
		for version := range mine.members() {
			serves = serves && p.accepted[version].covers(theirs)
		}
		if serves {
			serving++
		}
	}
	return serving >= d.atLeast
}

func (all components) connect(user *component, connections []*tuttiv1.Connection) error {
	for port := range user.usePorts() {
		// Until it is connected, a port asks for one provider out of none.
		d := &dependency{user: user, port: port, atLeast: 1}
		d.involve(user, port)
		user.uses = append(user.uses, d)
	}
	for _, connection := range connections {
		port, err := indexOf("use port", connection.GetPort(), user.usePorts())
		if err != nil {
			return err
		}
		d := user.uses[port]
		if len(d.providers) > 0 {
			return fmt.Errorf("%s is connected twice", d)
		}
		for _, ref := range connection.GetProviders() {
			if err := all.addProvider(d, ref); err != nil {
				return err
			}
		}
		if d.atLeast = int(connection.GetAtLeast()); d.atLeast < 1 || d.atLeast > len(d.providers) {
			return fmt.Errorf("%s asks for %d of %d providers", d, d.atLeast, len(d.providers))
		}
	}
	return nil
}

func (all components) addProvider(d *dependency, ref *tuttiv1.PortRef) error {
	c, err := all.named(ref.GetComponent())
	if err != nil {
		return err
	}
	port, err := indexOf("provide port", ref.GetPort(), c.providePorts())
	if err != nil {
		return err
	}
	p := provider{component: c.index, port: len(c.usePorts()) + port, accepted: make([]set, len(d.user.versions))}
	for i, mine := range d.user.versions {
		for k, theirs := range c.versions {
			if accepts(d.user.spec.GetUses()[d.port], mine, theirs) {
				p.accepted[i] |= only(k)
			}
		}
	}
	d.providers = append(d.providers, p)
	d.involve(c, p.port)
	return nil
}

func (d *dependency) involve(c *component, port int) {
	c.watched |= only(port)
	if !slices.Contains(d.parties, c) {
		d.parties = append(d.parties, c)
		c.involved = append(c.involved, d)
	}
}

func accepts(port *tuttiv1.UsePort, mine, theirs string) bool {
	switch {
	case port.GetSameVersion():
		return mine == theirs
	case port.GetAccepts() != nil:
		return slices.Contains(row(port.GetAccepts(), mine), theirs)
	}
	return true
}
