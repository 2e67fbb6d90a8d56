package spec

import (
	"math"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// Neither can be taken for an option of ssh, or means anything to a proxy command's shell.
var (
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	userPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]*$`)
)

func readHost(n node) *tuttiv1.Host {
	if !n.is(yaml.MappingNode) {
		return readDestination(n)
	}
	f := n.fields("host", "address", "user", "port", "key", "known_hosts", "folder", "on_change")
	host := readDestination(f.need("address"))
	if user, ok := f.get("user").text(); ok {
		if host.GetUser() != "" {
			f.get("user").report("the address names a user already")
		}
		host.User = checkUser(f.get("user"), user)
	}
	if port, ok := f.get("port").integer(1, math.MaxUint16); ok {
		if host.GetPort() != 0 {
			f.get("port").report("the address has a port already")
		}
		host.Port = uint32(port)
	}
	host.Key, host.KnownHosts = readSSHPath(f.get("key")), readSSHPath(f.get("known_hosts"))
	host.Folder, _ = f.get("folder").text()
	return host
}

// readDestination reads [USER@]HOST[:PORT].
func readDestination(n node) *tuttiv1.Host {
	host := &tuttiv1.Host{}
	text, ok := n.text()
	if !ok {
		return host
	}
	at := strings.LastIndexByte(text, '@')
	if at >= 0 {
		host.User = checkUser(n, text[:at])
	}
	host.Address = text[at+1:]
	if address, port, err := net.SplitHostPort(host.GetAddress()); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		host.Address, host.Port, ok = address, uint32(number), err == nil && number > 0
	} else if inner, bracketed := strings.CutPrefix(host.GetAddress(), "["); bracketed {
		host.Address, ok = strings.CutSuffix(inner, "]")
	}
	ip, err := netip.ParseAddr(host.GetAddress())
	isIP := err == nil && (ip.Zone() == "" || hostPattern.MatchString(ip.Zone()))
	if !ok || !isIP && !hostPattern.MatchString(host.GetAddress()) {
		n.report("%s is not a valid host: write HOST, USER@HOST or USER@HOST:PORT", quote(text))
	}
	return host
}

func checkUser(n node, user string) string {
	if !userPattern.MatchString(user) {
		n.report("%s is not a valid user: use ASCII letters, digits and _ . @ -", quote(user))
	}
	return user
}

// readSSHPath leaves a home folder to ssh, since it is the executor's.
func readSSHPath(n node) string {
	path, ok := n.text()
	if !ok || filepath.IsAbs(path) || strings.HasPrefix(path, "~/") {
		return path
	}
	return filepath.Join(n.file.directory, path)
}
