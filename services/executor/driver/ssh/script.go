package ssh

import (
	_ "embed" // For host.sh.
	"fmt"
	"math"
	"strings"

	"github.com/tutti-mesh/tutti/services/executor/driver"
	"github.com/tutti-mesh/tutti/services/executor/values"
)

//go:embed host.sh
var hostScript string

// runScript has the job's values in it, so that they are in no process's arguments.
func runScript(job driver.Job) string {
	var b strings.Builder
	folder := strings.TrimPrefix(job.Host.GetFolder(), "~/")
	if !strings.HasPrefix(folder, "/") {
		folder = "./" + folder
	}
	fmt.Fprintf(&b, "tutti_enter() { cd %s; }\ntutti_command() {\n", Quote(folder))
	for _, variable := range job.Environment.Variables {
		fmt.Fprintf(&b, "export %s\n", Quote(variable))
	}
	fmt.Fprintf(&b, "exec %s\n}\n", Quote(job.Arguments()...))
	return script(job, b.String(), "tutti_run")
}

func stopScript(job driver.Job) string { return script(job, "", "tutti_stop") }

// script is one compound command, so that a shell runs none of it before it has read it all.
func script(job driver.Job, definitions, function string) string {
	return fmt.Sprintf("{\ntutti_name=%s tutti_grace=%.0f tutti_limit=%d\n%s%s%s\nexit\n}\n",
		Quote(job.Name), math.Ceil(job.Grace.Seconds()), values.MaxBytes+1, definitions, hostScript, function)
}

// Quote writes words so that a shell reads them as they are.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
	}
	return strings.Join(quoted, " ")
}
