# The shop's actions. They write only under $SHOP_SCRATCH, which is ./scratch unless set.
# start and stop read the database's state, so they would fail if they ran out of order.
set -eu
db="${SHOP_SCRATCH:-scratch}/db"
shop="${SHOP_SCRATCH:-scratch}/shop"
mkdir -p "$shop"

case $1 in
fetch)
	echo "Shop $TUTTI_VERSION" >"$shop/header"
	;;
configure)
	echo "Run by the $TUTTI_SITE team" >"$shop/footer"
	;;
start)
	test "$(cat "$db/running")" = "$TUTTI_VERSION"
	cat "$shop/header" "$db/products" "$shop/footer" >"$shop/page"
	;;
stop)
	test -e "$db/running"
	rm -rf "$shop"
	;;
esac
echo "$1 at $TUTTI_VERSION"
