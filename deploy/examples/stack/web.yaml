# The web team's file: three replicas of app.py.
types:
  app:
    places: [absent, installed, serving, crashed]
    initial: absent
    running: serving
    # v3 has a bug: it starts, and fails every request.
    versions: [v1, v2, v3]
    upgrade: {by: [upgrade], paths: {v1: [v2], v2: [v3], v3: [v2]}}
    params:
      folder: {default: /var/tmp/tutti-stack, on_change: remove}
      port: {required: true, on_change: restart}
      password: {default: {file: db.password}, on_change: restart}
    provides:
      http: [serving]
    uses:
      sql: {places: [serving], on_change: reconnect}
    # It reads a note, so it fails with the database too.
    probe: {run: ./app.sh probe, failed: crashed, interval: 2s, timeout: 30s}
    behaviors:
      deploy:
        install: &install {from: absent, to: installed, run: ./app.sh install, idempotent: true, timeout: 1m}
        start: &start {from: installed, to: serving, run: ./app.sh start, needs: [sql], publishes: [http], idempotent: true, timeout: 1m, retries: 2}
      # It needs the database, for the requests that it has still to answer.
      stop:
        stop: &stop {from: serving, to: installed, run: ./app.sh stop, needs: [sql], idempotent: true, timeout: 1m}
      restart: {stop: *stop, start: *start}
      upgrade:
        install: {<<: *install, from: installed}
      reconnect:
        connect: {from: serving, to: serving, run: ./app.sh connect, needs: [sql], idempotent: true, timeout: 1m}
      clean:
        stop: {from: crashed, to: installed, run: ./app.sh stop, idempotent: true, timeout: 1m}
      remove:
        wipe: {from: installed, to: absent, run: ./app.sh wipe, idempotent: true, timeout: 1m}
sites:
  web:
    reconcile: on
    components:
      app1: {type: app, params: {port: 18081}, connect: {sql: data/db.sql}}
      app2: {type: app, params: {port: 18082}, connect: {sql: data/db.sql}}
      app3: {type: app, params: {port: 18083}, connect: {sql: data/db.sql}}
