#!/bin/sh
# A tour of Tutti. It writes only to a temporary folder. TUTTI is the binary's absolute path.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
tutti=${TUTTI:-$root/bin/tutti}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
export SHOP_SCRATCH="$scratch/shop" FLEET_SCRATCH="$scratch/fleet"
cd "$root/deploy/examples"

say() {
	printf '\n=== %s\n' "$*"
}

# show prints a command, and runs it on the store of the current example.
show() {
	printf '\n$ tutti %s\n' "$*"
	"$tutti" "$@" --state "$store"
}

show_page() {
	printf '\nThe page that the shop now serves:\n'
	cat "$SHOP_SCRATCH/shop/page"
}

store=$scratch/shop-store
say "1. Two teams deploy a shop and its database, with real commands (in deploy/examples)."
show apply shop --goals shop/deploy.yaml --yes
show_page

say "2. The data team updates the database. The shop steps aside, and follows."
show apply shop --goals shop/update.yaml --yes
show_page
show status

store=$scratch/fleet-store
say "3. Three replicated services go up two versions, and the gateway in front of them is never interrupted."
show apply fleet --goals fleet/upgrade.yaml --yes
printf '\nWhat the replicas themselves recorded, as they stopped and started:\n'
sh fleet/quorums.sh db=3 orders=3 search=5

store=$scratch/openstack-store
say "4. One goal upgrades OpenStack on two sites. It is planned, then simulated at 30 times the speed."
show apply openstack --goals openstack/upgrade.yaml --yes --simulate 30

say "5. The two OpenStack teams ask for versions that exclude each other."
code=0
show plan openstack --goals openstack/conflict.yaml || code=$?
if [ "$code" -ne 3 ]; then
	echo "Expected a conflict, which is exit code 3, and got $code." >&2
	exit 1
fi

say "That is the tour. deploy/examples/README.md has more to try."
