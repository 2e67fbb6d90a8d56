package statestore

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var (
	errBadURL = errors.New("it isn't a valid URL; in a name or a password, write @ / ? # % & as %40 %2F %3F %23 %25 %26")

	// urlPattern has a URL's user, its hosts, its database and its parameters. It leaves no room for
	// a password with a stray character, of which a part would be taken for something else, and shown.
	urlPattern = regexp.MustCompile(`^(?:([^:@/?#]*)(?::(?:[^@/?#%]|%[[:xdigit:]]{2})*)?@)?([^@/?#]*)(/[^@?#]*)?(?:\?([^@#]*))?$`)
	// hostPattern takes what net/url doesn't: no name, or a socket's folder.
	hostPattern = regexp.MustCompile(`^(\[[^\]]*\]|[^:\[\]]*)(:\d*)?$`)

	secretParameters = []string{"password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key"}
)

// ParseURL reads a postgres:// URL as libpq does. Its errors never quote the password.
func ParseURL(text string) (*Postgres, error) {
	public, err := withoutSecrets(text)
	if err != nil {
		return nil, err
	}
	config, err := parseConfig(text)
	if err != nil {
		if wrong, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			wrong.ConnString = public
		}
		return nil, err
	}
	// A process that is frozen or cut off must not keep its locks.
	config.RuntimeParams["idle_in_transaction_session_timeout"] = DefaultTerm.String()
	// Locks put the writes in order, and each has to see what was committed while it waited. At a
	// stricter level, which may be the server's default, it would be refused.
	config.RuntimeParams["default_transaction_isolation"] = "read committed"
	return &Postgres{config, public}, nil
}

func parseConfig(text string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(text)
	// Without a host, pgx falls back on a socket, where libpq takes hostaddr.
	if err == nil && config.RuntimeParams["hostaddr"] != "" && strings.HasPrefix(config.Host, "/") {
		separator := "?"
		if strings.Contains(text, "?") {
			separator = "&"
		}
		config, err = pgx.ParseConfig(strings.TrimRight(text, "&") + separator + "host=" + url.QueryEscape(config.RuntimeParams["hostaddr"]))
	}
	if err != nil {
		return nil, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	return config, followLibpq(&config.Config)
}

func withoutSecrets(text string) (string, error) {
	scheme, rest, _ := strings.Cut(text, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return "", errors.New("it must be a URL such as postgres://USER@HOST/DATABASE")
	}
	parts := urlPattern.FindStringSubmatch(rest)
	if parts == nil {
		return "", errBadURL
	}
	user, hosts, database, parameters := parts[1], parts[2], parts[3], parts[4]
	for host := range strings.SplitSeq(hosts, ",") {
		if !hostPattern.MatchString(host) {
			return "", errBadURL
		}
	}
	var shown []string
	for _, pair := range strings.FieldsFunc(parameters, func(r rune) bool { return r == '&' }) {
		escaped, _, hasValue := strings.Cut(pair, "=")
		name, err := url.PathUnescape(escaped)
		if err != nil || !hasValue {
			return "", errBadURL
		}
		if !slices.Contains(secretParameters, strings.TrimSpace(name)) {
			shown = append(shown, pair)
		}
	}
	if user != "" {
		user += "@"
	}
	return strings.TrimSuffix(scheme+"://"+user+hosts+database+"?"+strings.Join(shown, "&"), "?"), nil
}
