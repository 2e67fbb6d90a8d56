# Three replicas, and a shop that needs any two of them.
types:
  replica:
    places: [absent, stopped, joining, synced]
    initial: absent
    running: synced
    provides:
      sql: [synced]
    behaviors:
      deploy:
        install: {from: absent, to: stopped, takes: 20s}
        start: {from: stopped, to: joining, takes: 5s}
        sync: {from: joining, to: synced, takes: 30s}
      stop:
        stop: {from: synced, to: stopped, takes: 3s}
      patch:
        patch: {from: stopped, to: stopped, takes: 10s}
  shop:
    places: [absent, serving]
    initial: absent
    running: serving
    destructive: []
    provides:
      http: [serving]
    uses:
      sql: [serving]
    behaviors:
      deploy:
        start: {from: absent, to: serving, takes: 4s, needs: [sql]}
      stop:
        stop: {from: serving, to: absent, takes: 2s, needs: [sql]}
sites:
  data:
    components:
      db1: {type: replica, state: running}
      db2: {type: replica, state: running}
      db3: {type: replica, state: running}
  web:
    components:
      shop:
        type: shop
        state: running
        connect:
          sql: {to: [data/db1.sql, data/db2.sql, data/db3.sql], at_least: 2}
