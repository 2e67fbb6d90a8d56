package spec

import "github.com/tutti-mesh/tutti/services/internal/model"

// readRename reads a component's `renamed_from`, once all components are known.
func (l *loader) readRename(c *component) {
	at := c.renamedFrom
	text, ok := at.text()
	if !ok {
		return
	}
	siteName := model.SiteOf(c.def.GetName())
	old := model.FullName(siteName, text)
	switch holder, rival := l.components[old], l.byOldName[old]; {
	case model.SiteOf(old) != siteName:
		at.report("%s cannot be renamed from %s: a component stays at its site", c.def.GetName(), quote(text))
	case !isName(model.ShortName(old)):
		at.report("%s is not a valid name of a component", quote(text))
	case holder == c:
		at.report("%s cannot be renamed from its own name", old)
	case holder != nil:
		at.report("%s cannot be renamed from %s, which the files still have at %s", c.def.GetName(), old, position(holder.key.source()))
	case rival != nil:
		at.report("%s and %s, at %s, cannot both be renamed from %s", c.def.GetName(), rival.def.GetName(), position(rival.renamedFrom.source()), old)
	default:
		c.def.RenamedFrom, l.byOldName[old] = old, c
		l.sites[siteName].noteRename(c)
	}
}

// noteRename has the site's assembly list the old name of a component that it has or uses.
func (s *site) noteRename(c *component) {
	if old := c.def.GetRenamedFrom(); old != "" {
		s.renames[c.def.GetName()] = old
	}
}
