package values_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/executor/game"
	"github.com/tutti-mesh/tutti/services/executor/values"
)

func provider(name string, published map[string]string) *tuttiv1.Publication {
	return &tuttiv1.Publication{Port: &tuttiv1.PortRef{Component: name}, Values: published}
}

func inFile(path string) []*tuttiv1.Setting {
	return []*tuttiv1.Setting{{Name: "key", Value: &tuttiv1.Value{Kind: &tuttiv1.Value_File{File: path}}}}
}

// resolved is the variables of values, or the error.
func resolved(action game.Action) string {
	environment, err := values.Resolve(action)
	if err != nil {
		return err.Error()
	}
	return strings.Join(slices.DeleteFunc(environment.Variables, func(v string) bool { return !values.IsValue(v) }), ";")
}

func TestEachProviderHasALine(t *testing.T) {
	got := resolved(game.Action{Inputs: []game.Input{{Port: "back-end", Providers: []*tuttiv1.Publication{
		provider("a/x", map[string]string{"address": "x:1"}), provider("a/y", nil), provider("b/z", map[string]string{"Address": "z:1", "weight": "2"}),
	}}}})
	if want := "TUTTI_USE_BACK_END_ADDRESS=x:1\n\nz:1;TUTTI_USE_BACK_END_WEIGHT=\n\n2;TUTTI_USE_BACK_END=a/x\na/y\nb/z"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestAProviderCannotSetAnotherVariable(t *testing.T) {
	for want, published := range map[string]map[string]string{
		"TUTTI_USE_SQL_RO_HOST would hold both": {"ro_host": "b"},
		"is not a valid key":                    {"a=b": "c"},
		"is too long":                           {"host": strings.Repeat("a", 128<<10)},
		"must be one line":                      {"host": "a\nb"},
	} {
		got := resolved(game.Action{Inputs: []game.Input{
			{Port: "sql", Providers: []*tuttiv1.Publication{provider("a/x", published)}},
			{Port: "sql_ro", Providers: []*tuttiv1.Publication{provider("a/y", map[string]string{"host": "a"})}},
		}})
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestASecretsFileAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	for content, want := range map[string]string{
		"a b": "KEY=a b", "a b\n": "KEY=a b", "\uFEFFa b\r\n": "KEY=a b", " a\n\n": "KEY= a\n",
		"\n": "is empty", "\xff\xfea\x00": "has a NUL byte, which no variable can hold", strings.Repeat("a", 64<<10+1): "the limit is 64 KiB",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := resolved(game.Action{Params: inFile(path)}); !strings.HasSuffix(got, want) {
			t.Errorf("%.20q gives %.99q, want %q", content, got, want)
		}
	}
	if err := syscall.Mkfifo(path+".pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	if got := resolved(game.Action{Params: inFile(path + ".pipe")}); !strings.HasSuffix(got, "is not a plain file") {
		t.Errorf("a named pipe gives %q", got)
	}
}

func TestAFormerSecretIsHiddenTooAndMayBeGone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	if got := resolved(game.Action{Former: inFile(path)}); got != "" {
		t.Errorf("got %q", got)
	}
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	environment, err := values.Resolve(game.Action{Former: inFile(path)})
	if err != nil || !slices.Contains(environment.Variables, "TUTTI_OLD_PARAM_KEY=old") || environment.Secrets.Mask("bold") != "b***" {
		t.Errorf("got %v, %v", environment, err)
	}
}

func TestASecretIsMaskedByTheLineAndInJSON(t *testing.T) {
	var secrets values.Secrets
	secrets.Add("key", "{\r\n  \"first\": 1\r\n  second line\r\n}")
	for text, want := range map[string]string{"> second line <": "> *** <", `{"x": "\"first\": 1"}`: `{"x": "***"}`, "{second}": "{second}"} {
		if got := secrets.Mask(text); got != want {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestMaskingDoesNotDependOnHowOutputIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.SliceOfN(rapid.StringMatching(`[ab]{1,5}`), 1, 3).Draw(t, "secrets")
		writes := rapid.SliceOf(rapid.StringMatching(`[abc]{0,4}`)).Draw(t, "writes")
		text := strings.Join(writes, "")
		starred := []byte(text)
		var secrets values.Secrets
		for _, secret := range list {
			secrets.Add("p", secret)
			for i := range text {
				if strings.HasPrefix(text[i:], secret) {
					copy(starred[i:], strings.Repeat("*", len(secret)))
				}
			}
		}
		want := strings.ReplaceAll(string(slices.CompactFunc(starred, func(a, b byte) bool { return a == '*' && b == '*' })), "*", "***")
		var got strings.Builder
		masker := secrets.Masker(&got)
		for _, write := range writes {
			_, _ = masker.Write([]byte(write))
		}
		if !strings.HasSuffix(text, "c") {
			masker.Flush()
		}
		if got.String() != want {
			t.Fatalf("got %q, want %q", &got, want)
		}
	})
}

func TestLinesOfOutput(t *testing.T) {
	for _, c := range []struct{ ports, text, want string }{
		{"sql", "\uFEFFa=1\r\n \r\nsql.b==2 \na=", "map[sql:map[a: b:=2 ]]"},
		{"sql http", "http.a=1.5", "map[http:map[a:1.5]]"},
		{"sql http", "\na=1", "line 2 of $TUTTI_OUTPUT: name the port"},
		{"", "\n", "map[]"},
		{"", "a=1", "lists no port"},
		{"sql", "=1", "not a valid key"},
		{"sql", "export a=1", "not a valid key"},
		{"sql", "a-b=1\nA_B=2", "would be one variable"},
		{"sql", "a=\xff", "one line of UTF-8"},
		{"sql", "a=1\rb=2", "one line of UTF-8"},
		{"sql", "c2VjcmV0==", "the secret of the param key"},
	} {
		publisher := values.Publisher{Ports: strings.Fields(c.ports)}
		publisher.Secrets.Add("key", "c2VjcmV0==")
		err := publisher.Read(c.text)
		got := fmt.Sprint(publisher.Published)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q gives %s, want %s", c.text, got, c.want)
		}
	}
}
