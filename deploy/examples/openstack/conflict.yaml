# One team wants common at v2, the other nova at v3.
site: master
components:
- {forall: running}
- {component: common, version: v2}
---
site: worker1
components:
- {forall: running}
- {component: nova, version: v3}
