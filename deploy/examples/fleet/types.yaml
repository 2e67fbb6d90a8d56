# What the teams share. A replica is stopped, and starts again at its new version.
types:
  store: &replica
    places: [absent, stopped, serving]
    initial: absent
    running: serving
    versions: [v1, v2, v3]
    upgrade: {by: [restart]}
    provides:
      api: [serving]
    behaviors:
      deploy:
        install: {from: absent, to: stopped}
        start: &start {from: stopped, to: serving, run: [sh, replica.sh, start], takes: 100ms}
      restart:
        stop: &stop {from: serving, to: stopped, run: [sh, replica.sh, stop], takes: 50ms}
        start: *start
  service:
    <<: *replica
    uses:
      # The rule of skew: its backend is at the same version, or one ahead.
      backend: {places: [serving], version: {v1: [v1, v2], v2: [v2, v3], v3: [v3]}}
    behaviors:
      deploy:
        install: {from: absent, to: stopped}
        start: &connect {<<: *start, needs: [backend]}
      restart:
        stop: {<<: *stop, needs: [backend]}
        start: *connect
  gateway:
    places: [absent, routing]
    initial: absent
    running: routing
    provides:
      https: [routing]
    uses:
      orders: [routing]
      search: [routing]
    behaviors:
      deploy:
        start: {from: absent, to: routing}
