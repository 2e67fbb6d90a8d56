# A service, which here is a file under $CITY_SCRATCH (./scratch unless set) that says what feeds it.
set -eu
running="${CITY_SCRATCH:-scratch}"
name="${TUTTI_COMPONENT#*/}"
input="${TUTTI_USE_VIDEO:-}${TUTTI_USE_RESULTS:-}"
input="${input#*/}"

case $1 in
start)
	if [ -n "$input" ] && [ ! -e "$running/$input" ]; then
		echo "$input is not running" >&2
		exit 1
	fi
	mkdir -p "$running"
	echo "${input:-camera}${TUTTI_PARAM_PIXEL:+ at ${TUTTI_PARAM_PIXEL}p and $TUTTI_PARAM_FPS fps}" >"$running/$name"
	;;
stop)
	rm -f "$running/$name"
	;;
esac
