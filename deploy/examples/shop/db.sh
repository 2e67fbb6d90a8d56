# The database's actions. They write only under $SHOP_SCRATCH, which is ./scratch unless set.
set -eu
db="${SHOP_SCRATCH:-scratch}/db"

case $1 in
install)
	mkdir -p "$db"
	echo "tea, 3 euros" >"$db/products"
	;;
start)
	echo "$TUTTI_VERSION" >"$db/running"
	;;
migrate)
	rm -f "$db/running"
	echo "tea, 3 euros, in stock" >"$db/products"
	;;
wipe)
	rm -rf "$db"
	;;
esac
echo "$1 at $TUTTI_VERSION"
