# A node pinned at 1.28 blocks the API servers at 1.31.
site: platform
components:
- {forall: running}
- {component: api1, version: '1.32'}
---
site: apps
components:
- {forall: running}
- {component: node1, version: '1.28'}
