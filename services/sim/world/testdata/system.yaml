# Four sites. Neither ground and web nor east and west are neighbours, so their messages are relayed.
types:
  disk:
    places: [absent, off, up]
    initial: absent
    running: up
    provides: {api: [up]}
    behaviors:
      deploy: {start: {from: absent, to: up}}
      restart: {stop: {from: up, to: off}, start: {from: off, to: up}}
  database:
    places: [absent, off, flushed, up]
    initial: absent
    running: up
    versions: [v1, v2]
    upgrade: {by: [restart]}
    provides: {sql: [up]}
    uses: {disk: [up]}
    behaviors:
      start:
        create: {from: absent, to: up, needs: [disk]}
        start: {from: off, to: up, needs: [disk]}
      stop: {stop: {from: up, to: off, needs: [disk]}}
      restart:
        flush: {from: up, to: flushed, needs: [disk]}
        drain: {from: up, to: flushed}
        start: {from: flushed, to: up, needs: [disk]}
  shop:
    places: [absent, off, up]
    initial: absent
    running: up
    versions: [v1, v2]
    upgrade: {by: [start]}
    provides: {http: [up]}
    uses:
      sql: {places: [up], version: {v1: [v1, v2], v2: [v2]}}
    behaviors:
      start:
        create: {from: absent, to: up, needs: [sql]}
        start: {from: off, to: up, needs: [sql]}
      stop: {stop: {from: up, to: off}}
sites:
  ground:
    components:
      disk: {type: disk, state: running}
      tape: {type: disk}
      fan: {type: disk, state: running}
  east:
    components:
      db: {type: database, state: running, connect: {disk: ground/disk.api}}
  west:
    components:
      db: {type: database, state: running, connect: {disk: ground/disk.api}}
  web:
    components:
      shop: {type: shop, state: running, connect: {sql: {to: [east/db.sql, west/db.sql], at_least: 1}}}
      cache: {type: disk, state: running}
