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
	case !isFullName(old):
		at.report("%s is not a valid name of a component", quote(text))
	case holder == c:
		at.report("%s cannot be renamed from its own name", old)
	// Of another served site, only that site's own files tell.
	case holder != nil && (!l.partial || model.SiteOf(old) == siteName):
		at.report("%s cannot be renamed from %s, which the files still have at %s", c.def.GetName(), old, position(holder.key.source()))
	case rival != nil:
		at.report("%s and %s, at %s, cannot both be renamed from %s", c.def.GetName(), rival.def.GetName(), position(rival.renamedFrom.source()), old)
	default:
		c.def.RenamedFrom, l.byOldName[old] = old, c
		l.sites[siteName].noteRename(c)
	}
}

// readReplaces takes a name that the files still have too, since that one may leave them later.
func (l *loader) readReplaces(c *component) {
	at := c.replaces
	text, ok := at.text()
	if !ok {
		return
	}
	switch old := model.FullName(model.SiteOf(c.def.GetName()), text); {
	case text == model.Whatever:
		c.def.Replaces = text
	case !isFullName(old):
		at.report("%s is not a valid name of a component", quote(text))
	case old == c.def.GetName():
		at.report("%s cannot replace itself", old)
	case old == c.def.GetRenamedFrom():
		at.report("%s is either renamed from %s or replaces it, not both", c.def.GetName(), old)
	default:
		c.def.Replaces = old
	}
}

func isFullName(name string) bool { return isName(model.SiteOf(name)) && isName(model.ShortName(name)) }

// noteRename has the site's assembly list the old name of a component that it has or uses.
func (s *site) noteRename(c *component) {
	if old := c.def.GetRenamedFrom(); old != "" {
		s.renames[c.def.GetName()] = old
	}
}
