# The data team's file: PostgreSQL, with a database and a login for the app.
types:
  postgres:
    places: [absent, stopped, running, crashed]
    initial: absent
    running: running
    params:
      folder: {default: /var/tmp/tutti-stack, on_change: remove}
      port: {default: 5432, on_change: restart}
      password: {required: true, on_change: restart}
    provides:
      sql: [running]
    probe: {run: ./postgres.sh probe, failed: crashed, interval: 2s, timeout: 30s, failures: 2}
    behaviors:
      deploy:
        install: {from: absent, to: stopped, run: ./postgres.sh install, check: ./postgres.sh installed, timeout: 2m, takes: 2s}
        start: &start {from: stopped, to: running, run: ./postgres.sh start, publishes: [sql], idempotent: true, timeout: 1m, retries: 2}
      stop:
        stop: &stop {from: running, to: stopped, run: ./postgres.sh stop, idempotent: true, timeout: 1m}
      restart: {stop: *stop, start: *start}
      clean:
        kill: {from: crashed, to: stopped, run: ./postgres.sh kill, idempotent: true, timeout: 1m}
      # It leads to the initial place, so the planner uses it only where a request allows it.
      remove:
        wipe: {from: stopped, to: absent, run: ./postgres.sh wipe, idempotent: true, timeout: 1m}
sites:
  data:
    reconcile: on
    components:
      db:
        type: postgres
        params: {port: 15432, password: {file: db.password}}
        open_to: {sql: [web]}
