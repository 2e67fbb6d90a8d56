package statestore

import (
	"crypto/tls"
	"slices"
	"strings"
	"testing"
)

func TestLibpqsParametersAreObeyedAndNeverSentToTheServer(t *testing.T) {
	p, err := ParseURL("postgres://ann@one.invalid,two.invalid/db?hostaddr=127.0.0.1,::1&sslmode=verify-full&ssl_min_protocol_version=TLSv1.3" +
		"&keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=1000&gssencmode=prefer" +
		"&fallback_application_name=mine&client_encoding=auto&search_path=s")
	if err != nil {
		t.Fatal(err)
	}
	if sent := p.config.RuntimeParams; len(sent) != 4 || sent["application_name"] != "mine" || sent["search_path"] != "s" {
		t.Errorf("the server gets %v", sent)
	}
	if found, err := p.config.LookupFunc(t.Context(), "two.invalid"); !slices.Equal(found, []string{"::1"}) {
		t.Errorf("the second host is at %v: %v", found, err)
	}
	if secure := p.config.TLSConfig; secure.ServerName != "one.invalid" || secure.MinVersion != tls.VersionTLS13 {
		t.Errorf("TLS checks %q, from version %x", secure.ServerName, secure.MinVersion)
	}
}

func TestLibpqsOtherParametersAreRefusedByName(t *testing.T) {
	for _, parameter := range []string{
		"gssencmode=require", "sslcrl=revoked.pem", "requirepeer=postgres", "load_balance_hosts=random", "replication=database",
		"oauth_client_secret=s3cret", "keepalives_idle=soon", "hostaddr=db", "hostaddr=127.0.0.1,::1", "ssl_max_protocol_version=SSLv3",
	} {
		name, _, _ := strings.Cut(parameter, "=")
		_, err := ParseURL("postgres://db/tutti?" + parameter)
		if err == nil || !strings.Contains(err.Error(), "parameter "+name+" ") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s gives %v", parameter, err)
		}
	}
}
