# Three teams in a chain: web uses api, and api uses data, each at its own version.
# An action logs itself, waits at its gate if a test has made one, and fails if a test has broken it.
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
        install: {from: absent, to: installed, takes: 1s, run: &act [sh, act.sh]}
        start: {from: installed, to: running, takes: 1s, run: *act}
      update:
        migrate: {from: running, to: installed, takes: 1s, run: *act}
  service:
    places: [absent, serving]
    initial: absent
    running: serving
    versions: [v1, v2]
    destructive: []
    provides:
      http: [serving]
    uses:
      backend: {places: [serving], version: same}
    behaviors:
      deploy:
        start: {from: absent, to: serving, needs: [backend], takes: 1s, run: *act}
      stop:
        stop: {from: serving, to: absent, needs: [backend], takes: 1s, run: *act}
  lamp:
    places: [dark, lit]
    initial: dark
    running: lit
    behaviors:
      deploy:
        light: {from: dark, to: lit, takes: 1s, run: *act}
