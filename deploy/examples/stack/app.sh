#!/bin/sh
# A replica's actions.
set -eu
dir=$TUTTI_PARAM_FOLDER/$TUTTI_COMPONENT
for bin in /usr/sbin /sbin /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done
export PGSERVICEFILE="$dir/pg_service.conf" PGSERVICE=app

# psql reads this file for every request, so a new address needs no restart.
connect() (
	umask 077
	cat >"$PGSERVICEFILE.new" <<-CONF
		[app]
		host=$TUTTI_USE_SQL_HOST
		port=$TUTTI_USE_SQL_PORT
		dbname=$TUTTI_USE_SQL_DATABASE
		user=$TUTTI_USE_SQL_USER
		password=$TUTTI_PARAM_PASSWORD
	CONF
	mv "$PGSERVICEFILE.new" "$PGSERVICEFILE"
)

# It returns once the replica has answered every request that it had accepted.
stop() {
	start-stop-daemon --stop --quiet --oknodo --pidfile "$dir/pid" --exec /usr/bin/python3 --retry TERM/30/KILL/5
	rm -f "$dir/pid"
}

case $1 in
install)
	# Fetch your release here. This app's versions are all one file.
	install -d -m 700 "$dir"
	cp app.py "$dir"
	echo "$TUTTI_VERSION" >"$dir/version"
	;;
start)
	stop
	connect
	/usr/bin/python3 "$dir/app.py" "$TUTTI_PARAM_PORT"
	echo "address=127.0.0.1:$TUTTI_PARAM_PORT" >>"$TUTTI_OUTPUT"
	;;
connect)
	connect
	;;
stop)
	stop
	;;
probe)
	/usr/bin/python3 -IS - "$TUTTI_PARAM_PORT" <<-'PYTHON'
		import http.client, sys
		replica = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
		try:
		    replica.request("GET", "/probe")
		    answer = replica.getresponse()
		except OSError as error:
		    sys.exit(str(error))
		if answer.status >= 500:
		    sys.exit(answer.read().decode())
	PYTHON
	;;
wipe)
	rm -rf "$dir"
	;;
esac
