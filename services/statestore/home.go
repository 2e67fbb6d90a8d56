package statestore

import (
	"os"
	"path/filepath"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// relocation leads from where a project's files were when their paths were stored to where they are now.
type relocation struct {
	from, to string
	// along says that the store has come along, as in a clone. Otherwise a path that still exists stays.
	along bool
}

// folder is that of a SQLite store, as an absolute path. It is empty for any other.
func (db *Database) folder() string {
	folder, local := db.location.(Folder)
	if absolute, err := filepath.Abs(string(folder)); local && err == nil {
		return absolute
	}
	return ""
}

// relocation goes by the files or, where there are none, by where the store is now.
func (s *Server) relocation(stored *tuttiv1.Home) relocation {
	r := relocation{from: stored.GetFolder(), to: s.declared.GetHome().GetFolder()}
	if folder := s.db.folder(); folder != "" && stored.GetFromStore() != "" {
		if beside := filepath.Join(folder, stored.GetFromStore()); r.to == "" || r.to == beside {
			r.to, r.along = beside, true
		}
	}
	if r.from == "" || r.to == "" || r.from == r.to {
		return relocation{}
	}
	return r
}

func (r relocation) moved() bool { return r.from != "" }

// path keeps a path's way from the files, if there is something at its end.
func (r relocation) path(old string) string {
	way, err := filepath.Rel(r.from, old)
	if err != nil || !r.along && exists(old) || !exists(filepath.Join(r.to, way)) {
		return old
	}
	return filepath.Join(r.to, way)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// apply changes the paths of some types and components in place.
func (r relocation) apply(types []*tuttiv1.Type, components ...*tuttiv1.Component) {
	if !r.moved() {
		return
	}
	for _, t := range types {
		if t != nil {
			t.Directory = r.path(t.GetDirectory())
		}
	}
	for _, c := range components {
		if host := c.GetHost(); host != nil {
			host.Key, host.KnownHosts = r.path(host.GetKey()), r.path(host.GetKnownHosts())
		}
		for _, s := range c.GetParams() {
			if file := s.GetValue().GetFile(); file != "" {
				s.Value.Kind = &tuttiv1.Value_File{File: r.path(file)}
			} else if command := s.GetValue().GetCommand(); command != nil {
				command.Directory = r.path(command.GetDirectory())
			}
		}
	}
}
