# This runs one command on a host. It comes on standard input, after the definitions of tutti_name,
# tutti_grace, tutti_limit, tutti_enter and tutti_command. What the command prints goes to standard
# error, and the report to standard output. sshd has made this shell a process group of its own.

tutti_dir=${TMPDIR:-/tmp}/tutti-$tutti_name

tutti_pause() { sleep 0.1 2>/dev/null || sleep 1; }

# tutti_stop ends an earlier run of this action, if there is one, and fails if anything of it is left.
# It asks through a named pipe, since a pid may have come to mean another process.
tutti_stop() {
	[ -O "$tutti_dir" ] && [ ! -h "$tutti_dir" ] || return 0
	read -r tutti_group 2>/dev/null <"$tutti_dir/group" || tutti_group=none
	tutti_listener= tutti_guard=
	echo 1<>"$tutti_dir/stop"
	tutti_tries=$((tutti_grace * 10 + 10))
	while [ -d "$tutti_dir" ] && [ $((tutti_tries -= 1)) -gt 0 ]; do tutti_pause; done
	# Nobody has listened, so the group is long gone.
	[ ! -d "$tutti_dir" ] || tutti_group=none
	rm -rf "$tutti_dir"
	tutti_tries=20
	while tutti_lingers; do
		[ $((tutti_tries -= 1)) -gt 0 ] || return 1
		tutti_signal_strays KILL
		tutti_pause
	done
}

tutti_refuse() {
	printf '\ntutti refuses: %s\n' "$1"
	exit 0
}

tutti_kill() {
	tutti_signal_strays KILL
	rm -rf "$tutti_dir"
	kill -s KILL 0
}

# tutti_strays lists the command's processes that have left its group, by a variable that they have inherited.
tutti_strays() {
	for tutti_file in $(grep -lsF "TUTTI_OUTPUT=$tutti_dir/output" /proc/[0-9]*/environ); do
		read -r tutti_stat 2>/dev/null <"${tutti_file%environ}stat" || continue
		# The pid, the state, the parent and the group come first.
		set -- "${tutti_stat%% *}" ${tutti_stat##*) }
		[ "$4" = "$tutti_group" ] || echo "$1"
	done
}

tutti_signal_strays() {
	for tutti_pid in $(tutti_strays); do kill -s "$1" "$tutti_pid" 2>/dev/null; done
}

# tutti_lingers reports whether a process of the command is left, where /proc shows that.
tutti_lingers() {
	for tutti_file in /proc/[0-9]*/stat; do
		read -r tutti_stat 2>/dev/null <"$tutti_file" || continue
		set -- "${tutti_stat%% *}" ${tutti_stat##*) }
		case $1 in "$$" | "$tutti_listener" | "$tutti_guard") continue ;; esac
		[ "$4" != "$tutti_group" ] || [ "$2" = Z ] || [ "$3" = "$tutti_guard" ] || return 0
	done
	[ "$(tutti_strays)" ]
}

tutti_run() {
	tutti_stop || tutti_refuse 'something of its last attempt goes on'
	tutti_group=$$
	tutti_enter || tutti_refuse 'its folder is missing'
	mkdir -m 700 "$tutti_dir" && mkfifo "$tutti_dir/stop" "$tutti_dir/printed" && : >"$tutti_dir/output" &&
		echo $$ >"$tutti_dir/group" ||
		tutti_refuse 'it has no temporary folder'
	# 3 is the connection, 4 takes a request to stop, 5 and 6 are the ends of the command's output,
	# and 7 and 8 lead back. Nothing that may outlive this shell has those, or it would hold the session.
	exec 3<&0 4<>"$tutti_dir/stop" 9<>"$tutti_dir/printed" 5<"$tutti_dir/printed" 6>"$tutti_dir/printed" 9>&- \
		7>&1 8>&2 </dev/null >/dev/null 2>&1
	tutti_stopped=
	trap 'tutti_stopped=1' USR1
	trap : HUP INT TERM PIPE

	(trap '' TERM; exec cat <&5 >&8 6>&- 7>&-) &
	tutti_relay=$!
	(trap '' TERM; exec 5<&- 6>&- 7>&- 8>&-; read -r _ <&3; echo >&4) &
	tutti_listener=$!
	(trap '' TERM; exec 5<&- 6>&- 7>&- 8>&-; read -r _ <&4; kill -s USR1 $$; kill -s TERM 0; tutti_signal_strays TERM; sleep "$tutti_grace"; tutti_kill) &
	tutti_guard=$!

	[ "$tutti_stopped" ] || (export TUTTI_OUTPUT="$tutti_dir/output"; exec >&6 2>&6 3<&- 4>&- 5<&- 6>&- 7>&- 8>&-; tutti_command)
	tutti_status=$?
	exec 6>&-
	if [ "$tutti_stopped" ]; then
		wait "$tutti_relay"
		while tutti_lingers; do tutti_pause; done
		tutti_kill
	fi
	kill -s KILL "$tutti_listener" "$tutti_guard"

	# A daemon keeps the relay from ending. From then on, what it prints is discarded.
	(exec 5<&- 7>&- 8>&-; sleep 1; kill -s KILL "$tutti_relay") &
	tutti_timer=$!
	wait "$tutti_relay"
	kill -s KILL "$tutti_timer"
	(cd / && exec cat <&5 3<&- 4>&- 7>&- 8>&-) &

	tutti_output=$(head -c "$tutti_limit" "$tutti_dir/output" | tr '\0' '\377'; echo .)
	rm -rf "$tutti_dir"
	printf '\ntutti reports\n%s\ntutti exits %s\n' "${tutti_output%.}" "$tutti_status" >&7
	exit 0
}
