# 3 of 5 over three sites, one of them the user's. A second user picks among three of them.
sites:
  east:
    components:
      a: {type: node, state: running, count: 2}
      job: {type: job, state: running, connect: {api: {to: [a.api, west/b.api], at_least: 2, picks: true}}}
  west:
    components:
      b: {type: node, state: running}
      c: {type: node, state: running}
  web:
    components:
      d: {type: node, state: running}
      app: {type: app, state: running, connect: {api: {to: [east/a-1.api, east/a-2.api, west/b.api, west/c.api, d.api], at_least: 3}}}
