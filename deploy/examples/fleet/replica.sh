# A replica's actions. It is a file that holds its version, and each start and stop is on record.
# They write only under $FLEET_SCRATCH, which is ./scratch unless set.
set -eu
scratch=${FLEET_SCRATCH:-scratch}
mkdir -p "$scratch"

case $1 in
start)
	echo "$TUTTI_VERSION" >"$scratch/$TUTTI_COMPONENT"
	echo "$TUTTI_COMPONENT up $TUTTI_VERSION" >>"$scratch/record"
	;;
stop)
	echo "$TUTTI_COMPONENT down" >>"$scratch/record"
	rm -f "$scratch/$TUTTI_COMPONENT"
	;;
esac
