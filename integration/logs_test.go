package integration

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

type loggedAttempt struct {
	Change, Component, Outcome, Error, Output string
	Attempt                                   int
	DroppedBytes                              int `json:"dropped_bytes"`
}

func (r rig) logged(args ...string) []loggedAttempt {
	r.t.Helper()
	return decode[struct{ Logs []loggedAttempt }](r.t, run(r.t, r.here(append([]string{"logs", "--output", "json"}, args...)...), 0)).Logs
}

func TestLogsShowEachAttemptOfAComponentOrAChange(t *testing.T) {
	t.Parallel()
	r := scripted(t, `printf 'plain\r\n\033[2Jsly\r\377é' >&2; [ ! -e hold ]`, "", "")
	expectText(t, r.do(1, "logs"), "nothing has run with this state folder")
	r.do(1, rigApply...)
	r.release()
	r.do(0, "resume", "--retry")

	all := r.logged()
	if len(all) != 3 || all[0].Outcome != "failed" || all[0].Error != "exit status 1" || all[1].Attempt != 2 || all[1].Outcome != "succeeded" ||
		all[1].Output != "plain\r\n\033[2Jsly\r\uFFFDé" || all[2].Component != "web/shop" {
		t.Fatalf("the logs are %+v", all)
	}
	for args, want := range map[string]int{"db": 2, "web/shop": 1, "web/db": 0, "--change " + all[0].Change: 3, "db --change other": 0} {
		if got := r.logged(strings.Fields(args)...); len(got) != want {
			t.Errorf("logs %s has %d attempts, want %d", args, len(got), want)
		}
	}
	expectText(t, r.do(0, "logs", "db"), ")\n  | plain\n  | \\x1b[2Jsly\\r\\xffé\n  failed after ")
	expectText(t, r.do(0, "logs", "dbb"), "There are no logs of dbb.")
}

func TestALongLogKeepsBothEnds(t *testing.T) {
	t.Parallel()
	const printed = 20_000_000
	r := scripted(t, "echo first; yes | head -c 19999989; echo last", "", "")
	r.do(0, rigApply...)
	log := r.logged("db")[0]
	head, rest, _ := strings.Cut(log.Output, "\n… ")
	_, tail, _ := strings.Cut(rest, " bytes dropped\n")
	if kept := len(head + tail); kept > 1<<20 || kept+log.DroppedBytes != printed || !strings.HasPrefix(head, "first\n") || !strings.HasSuffix(tail, "last\n") {
		t.Errorf("it keeps %d and %d bytes, and drops %d", len(head), len(tail), log.DroppedBytes)
	}
}

func TestAnActionNeedsNoLog(t *testing.T) {
	t.Parallel()
	r := scripted(t, "yes | head -c 3000000; echo why; [ ! -e hold ]", "", "")
	r.check(os.Mkdir(r.dir+"/.tutti", 0o700))
	r.write(".tutti/logs", "not a folder")
	expectText(t, r.do(1, rigApply...), "  | why\n")
	r.release()
	r.do(0, "resume", "--retry")
}

const rigTalker = "echo early; " + rigHold + "; echo late"

func TestLogsFollowAnotherProcess(t *testing.T) {
	t.Parallel()
	r := scripted(t, rigTalker, "", "")
	text, lines := r.begin(r.here("logs", "db", "--follow")), r.begin(r.here("logs", "db", "--follow", "--output", "json"))
	apply := r.begin(r.here(rigApply...))
	text.await("  | early\n")
	lines.await("early")
	expectText(t, r.do(0, "logs"), "  | early\n  still running\n")
	r.release()
	apply.end(0)
	text.await("  | early\n  | late\n  succeeded after")
	lines.await("succeeded")
	r.check(lines.cmd.Process.Signal(os.Interrupt))
	var output string
	for line := range strings.Lines(lines.end(0).stdout) {
		var entry loggedAttempt
		r.check(json.Unmarshal([]byte(line), &entry))
		output += entry.Output
	}
	if output != "early\nlate\n" {
		t.Errorf("the lines add up to %q", output)
	}
}

func TestAServedSiteShowsItsLogsToItsOwnPeopleOnly(t *testing.T) {
	t.Parallel()
	const secret = "correct-horse-battery"
	r := newRig(t, mutualTLS)
	r.env = []string{"DB_PASSWORD=" + secret}
	r.declare(`run: 'echo $TUTTI_PARAM_PASSWORD; `+rigTalker+`; echo host=served >$TUTTI_OUTPUT'`, "params: {password: {env: DB_PASSWORD}}")
	data, web := r.add("data", "web").split(), r.add("web", "data")
	data.start()
	// The other team's machine doesn't have the secret.
	r.env = nil
	r.start()
	follower := r.begin(data.commandBy("viewer@data", "logs", "--follow"))
	apply := r.begin(web.command("apply", "--goals", "deploy.yaml", "--yes"))
	follower.await("  | ***\n  | early\n")
	r.release()
	apply.end(0)
	follower.await("  | late\n  succeeded after")
	expectText(t, r.read("received"), "TUTTI_USE_SQL_HOST=served\n")
	if own := web.run(0, "logs").stdout; !strings.Contains(own, "web/shop deploy: start") || strings.Contains(own, "early") {
		t.Errorf("site web shows:\n%s", own)
	}
	r.wantNoSecret(secret, data.log(), web.log(), apply.output().stdout)

	data.process("executor").kill()
	expectText(t, follower.end(1).stderr, "can't read the logs at")
	expectText(t, data.run(1, "logs").stderr, "can't read the logs at")
}
