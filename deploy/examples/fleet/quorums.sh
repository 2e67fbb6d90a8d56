# Replays the record that replica.sh keeps, and fails unless each service always had a majority up.
# It takes each service with its number of replicas: sh quorums.sh db=3 orders=3 search=5
set -eu
code=0
for argument; do
	service=${argument%=*} count=${argument#*=}
	up=$count fewest=$count versions=
	while read -r replica event version; do
		case "$replica $event" in
		"$service"-*" down") up=$((up - 1)) ;;
		"$service"-*" up") up=$((up + 1)) versions="$versions $version" ;;
		esac
		fewest=$((up < fewest ? up : fewest))
	done <"${FLEET_SCRATCH:-scratch}/record"
	verdict=kept
	if [ $((2 * fewest)) -le "$count" ] || [ "$up" -ne "$count" ] || [ -z "$versions" ]; then
		verdict="NOT KEPT" code=1
	fi
	printf '  %-7s quorum %s: at least %d of %d up, with starts at%s\n' "$service" "$verdict" "$fewest" "$count" "$versions"
done
exit "$code"
