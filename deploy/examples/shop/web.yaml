# The web team's file: a shop, which serves a page made from the data team's database.
types:
  shop:
    places: [absent, built, serving]
    initial: absent
    running: serving
    versions: [v1, v2]
    destructive: [] # It keeps no state, so the planner may stop it.
    provides:
      http: [serving]
    uses:
      sql: {places: [serving], version: same}
    behaviors:
      deploy:
        # These two need nothing, so they run side by side, and while the database is down.
        fetch: {from: absent, to: built, run: [sh, shop.sh, fetch], takes: 400ms}
        configure: {from: absent, to: built, run: [sh, shop.sh, configure], takes: 100ms}
        start: {from: built, to: serving, run: [sh, shop.sh, start], takes: 200ms, needs: [sql]}
      stop:
        stop: {from: serving, to: absent, run: [sh, shop.sh, stop], takes: 100ms, needs: [sql]}
sites:
  web:
    components:
      shop:
        type: shop
        connect:
          sql: data/db.sql
