action=$TUTTI_COMPONENT-$TUTTI_TRANSITION
echo "$action" $TUTTI_VERSION >>log
if [ -p "$action.gate" ]; then
	read -r _ <"$action.gate"
fi
if [ -e "$action.broken" ]; then
	echo "the disk is full"
	exit 1
fi
