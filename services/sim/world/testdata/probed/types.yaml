# Each of the other files in this folder makes a system with these.
types:
  node:
    places: [absent, off, up, crashed]
    initial: absent
    running: up
    versions: [v1, v2]
    upgrade: {by: [restart]}
    provides: {api: [up]}
    probe: {run: "true", failed: crashed, interval: 1s, timeout: 1500ms, failures: 2}
    behaviors:
      start:
        create: {from: absent, to: up}
        recover: {from: crashed, to: up}
      restart: {stop: {from: up, to: off}, start: {from: off, to: up}}
  # It serves as a standby too, which it passes through on its way up and down.
  replica:
    places: [absent, off, standby, primary]
    initial: absent
    running: primary
    versions: [v1, v2]
    upgrade: {by: [restart]}
    provides: {api: [standby, primary]}
    probe: {run: "true", failed: off, interval: 1s, timeout: 500ms, failures: 1, successes: 2, grace: 500ms}
    behaviors:
      start:
        create: {from: absent, to: standby}
        start: {from: off, to: standby}
      promote: {promote: {from: standby, to: primary}}
      demote: {demote: {from: primary, to: standby}}
      restart: {stop: {from: standby, to: off}, start: {from: off, to: standby}}
  # It can't be stopped to get it out of the way, and its upgrade needs that of every provider.
  app:
    places: [absent, up, crashed]
    initial: absent
    running: up
    versions: [v1, v2]
    upgrade: {by: [restart]}
    uses:
      api: {places: [up], version: {v1: [v1, v2], v2: [v2]}}
    probe: {run: "true", failed: crashed, interval: 2s, timeout: 1s, failures: 2}
    behaviors:
      start:
        create: {from: absent, to: up}
        recover: {from: crashed, to: up}
      restart: {reload: {from: up, to: up}}
  # It has no probe, and may be stopped.
  job:
    places: [absent, off, up]
    initial: absent
    running: up
    versions: [v1, v2]
    upgrade: {by: [restart]}
    uses:
      api: {places: [up], version: {v1: [v1, v2], v2: [v2]}}
    behaviors:
      start:
        create: {from: absent, to: up}
        start: {from: off, to: up}
      stop: {stop: {from: up, to: off}}
      restart: {stop: {from: up, to: off}, start: {from: off, to: up}}
