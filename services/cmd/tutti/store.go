package main

import (
	"context"
	"errors"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// withMesh is for commands that plan nothing.
func withMesh(ctx context.Context, options meshOptions, do func(*mesh) error) error {
	m, err := openMesh(ctx, options)
	if err != nil {
		return err
	}
	return errors.Join(do(m), m.Close())
}

// readSites returns what the store has of each site, by name.
func (m *mesh) readSites(ctx context.Context) ([]*tuttiv1.GetSiteResponse, error) {
	sites := make([]*tuttiv1.GetSiteResponse, len(m.sites))
	return sites, forAll(m.sites, func(i int, site string) (err error) {
		sites[i], err = m.store(site).GetSite(ctx, &tuttiv1.GetSiteRequest{})
		return err
	})
}

// readOpenParts returns each site's part of each change that isn't released.
func (m *mesh) readOpenParts(ctx context.Context, sites []*tuttiv1.GetSiteResponse) ([]*tuttiv1.GetChangeResponse, error) {
	var parts []*tuttiv1.GetChangeResponse
	for _, site := range sites {
		for _, id := range site.GetOpenChanges() {
			part, err := m.store(site.GetAssembly().GetSite()).GetChange(ctx, &tuttiv1.GetChangeRequest{ChangeId: id})
			if err != nil {
				return nil, err
			}
			parts = append(parts, part)
		}
	}
	return parts, nil
}

// adoptAssemblies stores what the files declare, also for the sites that a change doesn't reach.
func (m *mesh) adoptAssemblies(ctx context.Context) error {
	return forAll(m.sites, func(_ int, site string) error {
		_, err := m.store(site).AdoptAssembly(ctx, &tuttiv1.AdoptAssemblyRequest{})
		return err
	})
}
