# The data team's file: a database, which here is a folder.
types:
  database:
    places: [absent, installed, running]
    initial: absent
    running: running
    versions: [v1, v2]
    upgrade: {by: [update]}
    provides:
      sql: [running]
    behaviors:
      deploy:
        install: {from: absent, to: installed, run: [sh, db.sh, install], takes: 300ms}
        start: {from: installed, to: running, run: [sh, db.sh, start], takes: 200ms}
      update:
        migrate: {from: running, to: installed, run: [sh, db.sh, migrate], takes: 400ms}
      # It leads to the initial place, so the planner uses it only where a request allows it.
      remove:
        wipe: {from: running, to: absent, run: [sh, db.sh, wipe], takes: 100ms}
sites:
  data:
    components:
      db: {type: database}
