# 2 of a primary and two standbys, with a user at each of their sites.
sites:
  east:
    components:
      a: {type: replica, state: running}
      b: {type: replica, state: standby}
      job: {type: job, state: running, connect: {api: {to: [a.api, b.api], at_least: 1}}}
  web:
    components:
      c: {type: replica, state: standby}
      app: {type: app, state: running, connect: {api: {to: [east/a.api, east/b.api, c.api], at_least: 2, picks: true}}}
