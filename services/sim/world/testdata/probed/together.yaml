# 3 of 5 at one site, of which two may go down at once. The user is at another.
sites:
  data:
    components:
      a: {type: node, state: running}
      b: {type: node, state: running}
      c: {type: node, state: running}
      d: {type: node, state: running}
      e: {type: node, state: running}
  web:
    components:
      app: {type: app, state: running, connect: {api: {to: [data/a.api, data/b.api, data/c.api, data/d.api, data/e.api], at_least: 3}}}
