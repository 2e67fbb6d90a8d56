# API servers climb four minors, one at a time, inside the version-skew rules.
site: platform
components:
- {forall: running}
- {component: api1, version: '1.32'}
- {component: api2, version: '1.32'}
---
site: apps
components:
- {forall: running}
