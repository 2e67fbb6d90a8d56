package main

import (
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tutti-mesh/tutti/services/internal/pki"
	"github.com/tutti-mesh/tutti/services/statestore"
)

const shortestLease = time.Second

// serveFlags are the settings of `serve`, as they are written.
type serveFlags struct {
	storeFlags
	paths, peerPairs, serviceNames, remotePairs []string
	site, listen, tlsDir                        string
	metricsListen, consoleListen                string
	insecure, standby                           bool
	lease                                       time.Duration
	parallel                                    uint
}

// serveSettings are those settings, checked.
type serveSettings struct {
	serveFlags

	runs []service
	// peerAddresses has the addresses of each peer, joined by commas.
	peerAddresses map[string]string
	// serviceAddresses has the services that this process calls and doesn't run.
	serviceAddresses map[service]string
}

func (a *app) serveCommand() *cobra.Command {
	var flags serveFlags
	settings := flags.flagSet()
	cmd := &cobra.Command{
		Use:   "serve PATH...",
		Short: "Run one site of a mesh, or some of its services",
		Long: `Run one site of a mesh, or some of its services, until SIGTERM.

Each flag can also be a variable, such as TUTTI_SITE, or a key of the --config file.
A flag overrides its variable, and a variable overrides the file.`,
		Example: `  tutti serve data.yaml --site data --listen 127.0.0.1:7001 --peer web=127.0.0.1:7002 --state data.state
  tutti serve --config data-site.yaml --services planner`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			for _, path := range paths {
				_ = settings.Set("paths", path) // Any text will do.
			}
			if err := fillSettings(settings); err != nil {
				return usageError{err}
			}
			checked, err := flags.check(settings)
			if err != nil {
				return err
			}
			return serve(cmd.Context(), checked)
		},
	}
	cmd.Flags().AddFlagSet(settings)
	return cmd
}

func (f *serveFlags) flagSet() *pflag.FlagSet {
	set := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	set.StringArrayVar(&f.paths, "paths", nil, "the site's files")
	set.Lookup("paths").Hidden = true
	set.StringVar(&f.site, "site", "", "the `NAME` of the site to run")
	set.StringVar(&f.listen, "listen", "127.0.0.1:7400", "the `ADDR` to listen on")
	set.StringSliceVar(&f.peerPairs, "peer", nil, "a neighbouring site and its peer service, as `NAME=ADDR`, or NAME=ADDR,ADDR with a standby; may be repeated")
	f.addStoreFlags(set)
	set.BoolVar(&f.standby, "standby", false, "wait while another process serves the site from --store, and then take over")
	set.DurationVar(&f.lease, "lease", statestore.DefaultTerm, "with --store, how long this process may be silent before another takes over")
	set.StringSliceVar(&f.serviceNames, "services", nil, "run only this `LIST` of planner, executor, statestore, explainer, peer, catalog, placer and console (default the first five, and catalog where the site publishes any)")
	set.StringSliceVar(&f.remotePairs, "remote", nil, "a service that runs elsewhere, as `SERVICE=ADDR`; may be repeated")
	set.StringVar(&f.tlsDir, "tls", "", "the `DIR` of the site's certificate; it turns on mutual TLS")
	set.BoolVar(&f.insecure, "insecure", false, "listen beyond loopback without TLS, and let anybody there do anything")
	set.StringVar(&f.metricsListen, "metrics", "", "serve Prometheus metrics on this `ADDR`")
	set.StringVar(&f.consoleListen, "console", "", "run the console too, on this `ADDR`")
	addParallelFlag(set, &f.parallel)
	set.String(configFlag, "", "a YAML `FILE` of these settings")
	for _, name := range []string{"paths", "state", "tls"} {
		markAsPath(set.Lookup(name))
	}
	return set
}

func (f *serveFlags) check(set *pflag.FlagSet) (s serveSettings, err error) {
	s.serveFlags = *f
	if f.site == "" {
		return s, usageErrorf("name the site to run with --site")
	}
	if s.peerAddresses, err = parseAddresses("--peer", joinStandbys(f.peerPairs)); err != nil {
		return s, err
	}
	for _, name := range append(slices.Sorted(maps.Keys(s.peerAddresses)), f.site) {
		if !pki.IsSiteName(name) {
			return s, usageErrorf("%q can't be a site: names are made of ASCII letters, digits, _ and -", name)
		}
	}
	if s.peerAddresses[f.site] != "" {
		return s, usageErrorf("site %s can't be its own peer", f.site)
	}
	if s.runs, err = parseServices("--services", f.serviceNames); err != nil {
		return s, err
	}
	if len(s.runs) == 0 {
		s.runs = allServices
	}
	if s.runs, err = f.withConsole(s.runs); err != nil {
		return s, err
	}
	if s.serviceAddresses, err = locateServices(s.runs, f.remotePairs); err != nil {
		return s, err
	}
	if slices.Contains(s.runs, storeService) && len(f.paths) == 0 {
		return s, usageErrorf("name the site's files or their folder: tutti serve PATH... --site %s", f.site)
	}
	if err := s.locate(set, f.paths); err != nil {
		return s, err
	}
	switch {
	case f.lease < shortestLease:
		return s, usageErrorf("--lease must be at least %v", shortestLease)
	case f.standby && f.storeURL == "":
		return s, usageErrorf("--standby needs the database that the active site uses: give --store URL")
	case f.standby && !slices.Contains(s.runs, storeService):
		return s, usageErrorf("--standby is for the process that runs the %s", storeService)
	}
	return s, nil
}

// joinStandbys mends NAME=ADDR,ADDR, which a list's commas have cut apart.
func joinStandbys(items []string) (pairs []string) {
	for _, item := range items {
		if len(pairs) > 0 && !strings.Contains(item, "=") {
			pairs[len(pairs)-1] += "," + item
		} else {
			pairs = append(pairs, item)
		}
	}
	return pairs
}

func parseAddresses(setting string, pairs []string) (map[string]string, error) {
	addresses := map[string]string{}
	for _, pair := range pairs {
		name, address, found := strings.Cut(pair, "=")
		if !found {
			return nil, usageErrorf("%s takes NAME=ADDR, not %q", setting, pair)
		}
		if addresses[name] != "" {
			return nil, usageErrorf("%s names %s twice", setting, name)
		}
		for one := range strings.SplitSeq(address, ",") {
			if err := checkAddress(setting, one); err != nil {
				return nil, err
			}
		}
		addresses[name] = address
	}
	return addresses, nil
}

func parseServices(setting string, names []string) ([]service, error) {
	for _, name := range names {
		if !slices.Contains(knownServices, service(name)) {
			return nil, usageErrorf("%s names %q, which is not one of the services %v", setting, name, knownServices)
		}
	}
	return slices.DeleteFunc(slices.Clone(knownServices), func(s service) bool { return !slices.Contains(names, string(s)) }), nil
}

func locateServices(runs []service, remotes []string) (map[service]string, error) {
	given, err := parseAddresses("--remote", remotes)
	if err != nil {
		return nil, err
	}
	if _, err := parseServices("--remote", slices.Sorted(maps.Keys(given))); err != nil {
		return nil, err
	}
	needed := map[service]string{}
	for _, caller := range runs {
		for _, callee := range callees[caller] {
			if slices.Contains(runs, callee) {
				continue
			}
			if needed[callee] = given[string(callee)]; needed[callee] == "" {
				return nil, usageErrorf("the %s calls the %s: run it too, or give --remote %s=ADDR", caller, callee, callee)
			}
		}
	}
	return needed, nil
}

// resolve looks a name up only once, so that the address that it checks is the one that is bound.
func (s serveSettings) resolve(setting, address string) (*net.TCPAddr, error) {
	if err := checkAddress(setting, address); err != nil {
		return nil, err
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, usageErrorf("%s %s: %w", setting, address, err)
	}
	if !resolved.IP.IsLoopback() && s.tlsDir == "" && !s.insecure {
		return nil, usageErrorf("%s %s reaches beyond loopback: give --tls DIR (see `tutti certs`), or --insecure", setting, address)
	}
	return resolved, nil
}
