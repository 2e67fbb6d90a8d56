# 2 of 3 at sites that aren't neighbours, so their polls are relayed.
sites:
  east:
    components:
      a: {type: node, state: running}
  west:
    components:
      b: {type: node, state: running}
  north:
    components:
      c: {type: node, state: running}
  web:
    components:
      app: {type: app, state: running, connect: {api: {to: [east/a.api, west/b.api, north/c.api], at_least: 2}}}
