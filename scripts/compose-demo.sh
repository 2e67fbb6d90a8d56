#!/bin/sh
# Three OpenStack teams in containers settle a conflict, and upgrade through a partition and a crash.
# With --dashboards it also starts Jaeger, Prometheus and Grafana, and waits for Enter before it cleans up.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
# A project of its own keeps the demo from removing anybody else's mesh.
TUTTI_PROJECT=tutti-demo-$(od -An -N4 -tx4 /dev/urandom | tr -d ' ')
export TUTTI_PROJECT
work=$root/bin/compose/$TUTTI_PROJECT/work
# patience is the most seconds that any one step may take.
patience=180

mesh() {
	timeout --foreground "$patience" sh "$root/scripts/compose.sh" "$@"
}

say() {
	printf '\n=== %s\n' "$*"
}

fail() {
	echo "$*" >&2
	exit 1
}

clean_up() {
	code=$?
	trap '' INT TERM HUP PIPE
	set +e
	if [ "$code" -eq 1 ]; then
		mesh compose logs --no-color --tail 20 >&2
	fi
	quietly mesh down || code=1
	[ "$code" -ne 1 ] || echo "THE DEMO HAS FAILED." >&2
	exit "$code"
}

# quietly shows a command's output only if it fails.
quietly() {
	output=$("$@" 2>&1) || {
		printf '%s\n' "$output" >&2
		return 1
	}
}

# show CODE SITE ARG... prints and runs a team's command, which must exit with that code.
show() {
	wanted=$1 site=$2 got=0
	shift 2
	printf '\n%s$ tutti %s\n' "$site" "$*"
	mesh tutti "$site" "$@" </dev/null || got=$?
	[ "$got" -eq "$wanted" ] || fail "The exit code is $got, and should be $wanted."
}

# await CONDITION ARG... waits until a condition holds.
await() {
	deadline=$(($(date +%s) + patience))
	until output=$("$@" 2>&1); do
		[ "$(date +%s)" -lt "$deadline" ] || fail "After $patience s it still doesn't hold that: $* $output"
		sleep 0.5
	done
}

# prints COUNT PATTERN SITE ARG... holds if that many lines of a command's output match.
prints() {
	count=$1 pattern=$2
	shift 2
	text=$(mesh tutti "$@" </dev/null) || return
	printf '\n%s\n' "$text"
	[ "$(printf '%s\n' "$text" | grep -Ec "$pattern")" -eq "$count" ]
}

peers_up() { prints "$2" '"state": "up"' "$1" peers --output json; }
running_v2() { prints "$2" "^$1/[a-z]+ +deployed +v2 *\$" "$1" status; }
change_is() { prints 1 "\"state\": \"$3\"" "$1" changes show "$2" --output json; }
names_blocker() { prints 1 '"kind": "site_down"' "$1" changes show joint --output json && prints 1 "site $2" "$1" changes show joint; }
check_has_started() { [ "$(grep -c '^start mariadb deploy check' "$work/master/ledger")" -eq "$1" ]; }

case $* in
"" | --dashboards) ;;
*) fail "usage: compose-demo.sh [--dashboards]" ;;
esac
trap clean_up EXIT
trap 'exit 130' INT TERM HUP PIPE

say "1. Three sites start from their own files, each with five services in containers of their own, under mutual TLS."
echo "The Compose project is $TUTTI_PROJECT."
# The dashboards' images may take long to pull.
quietly timeout --foreground 900 sh "$root/scripts/compose.sh" up "$@" || fail "The mesh doesn't start."
await peers_up master 2
await peers_up worker1 1
await peers_up worker2 1
show 0 master peers

say "2. Two teams pin their versions. Then master wants v2, which collides with worker1's pin."
show 0 master apply --goals /goals/master-v1.yaml --yes
show 0 worker1 apply --goals /goals/worker1-v1.yaml --yes
show 3 master apply --goals /goals/master-v2.yaml --yes --id upgrade

say "3. worker1 sees the conflict, and answers with a joint change. The demo holds it just before master's database is back."
await change_is worker1 upgrade conflict
show 0 worker1 changes list
touch "$work/master/hold.mariadb.check"
show 0 worker1 apply --goals /goals/worker1-v2.yaml --join upgrade --yes --id joint --detach
await check_has_started 1
await running_v2 master 6
show 0 master status

say "4. worker2 is cut off the network, and master's executor is killed in the middle of that action."
mesh cut worker2
mesh kill master-executor
mesh start master-executor
await check_has_started 2
echo "The executor is back, and runs the action again, since it is idempotent."
rm "$work/master/hold.mariadb.check"

say "5. master and worker1 finish their parts, and name the site that the change waits for."
await running_v2 master 7
await running_v2 worker1 11
await names_blocker worker1 worker2
await names_blocker master worker2
show 0 worker1 status
show 0 master peers
show 0 worker1 changes list
quietly prints 0 '^worker2/nova +deployed' worker2 status || fail "worker2 has gone on without hearing from master."

say "6. The network heals, and the change finishes by itself."
mesh heal worker2
for site in master worker1 worker2; do
	await change_is "$site" joint finished
done
await change_is master upgrade joined
{ quietly running_v2 master 7 && quietly running_v2 worker1 11 && quietly running_v2 worker2 11; } || fail "Not everything runs at v2."
show 0 worker2 status
show 0 master changes list
for site in master worker1 worker2; do
	repeated=$(grep -v '^start mariadb deploy check' "$work/$site/ledger" | sort | uniq -d)
	[ -z "$repeated" ] || fail "At $site, these have happened twice: $repeated"
done

say "All 29 components run at v2, and only the action that was cut off has run twice."
if [ "${1:-}" = --dashboards ]; then
	echo "Grafana is at http://127.0.0.1:3000, and Jaeger at http://127.0.0.1:16686. Press Enter to clean up."
	read -r _ || true
fi
