package secret_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-mesh/tutti/services/internal/secret"
)

func seal(t *testing.T, key *secret.Key, text string) string {
	t.Helper()
	sealed, err := key.Seal(text)
	if err != nil {
		t.Fatal(err)
	}
	return sealed
}

func TestOnlyItsKeyOpensASecret(t *testing.T) {
	home, elsewhere := t.TempDir(), t.TempDir()
	sealed := seal(t, secret.KeyIn(home, true), "two\nlines é")
	if got, err := secret.KeyIn(home, false).Open(sealed); got != "two\nlines é" || err != nil {
		t.Errorf("the next process opens it as %q, %v", got, err)
	}
	if info, err := os.Stat(filepath.Join(home, "secrets.key")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key's file is %v, %v", info, err)
	}
	other := secret.KeyIn(elsewhere, true)
	if _, err := other.Open(sealed); err == nil || !strings.Contains(err.Error(), "TUTTI_KEY_FILE") {
		t.Errorf("with no key: %v", err)
	}
	seal(t, other, "x")
	if _, err := other.Open(sealed); err == nil || !strings.Contains(err.Error(), "another key") {
		t.Errorf("with another key: %v", err)
	}
	t.Setenv("TUTTI_KEY_FILE", filepath.Join(home, "secrets.key"))
	if again := seal(t, secret.KeyIn(elsewhere, true), "two\nlines é"); again != sealed {
		t.Error("the named key seals it otherwise")
	}
}

func TestASealedSecretHidesItsLengthAndCannotBeEdited(t *testing.T) {
	var key secret.Key
	short, long := seal(t, &key, "a"), seal(t, &key, strings.Repeat("a", 31))
	if len(short) != len(long) || short[:30] == long[:30] {
		t.Errorf("got %s and %s", short, long)
	}
	if text, err := key.Open(short[:40] + long[40:]); err == nil {
		t.Errorf("a mixture opens as %q", text)
	}
}

func TestAKeyIsMadeOnlyWhereAWriterNeedsOne(t *testing.T) {
	dir := t.TempDir()
	seal(t, secret.KeyIn(dir, false), "a")
	t.Setenv("TUTTI_KEY_FILE", filepath.Join(dir, "named"))
	if _, err := secret.KeyIn(dir, true).Seal("a"); err == nil {
		t.Error("a named key that is missing was made up")
	}
	if made, _ := os.ReadDir(dir); len(made) > 0 {
		t.Errorf("there is %v", made)
	}
}
