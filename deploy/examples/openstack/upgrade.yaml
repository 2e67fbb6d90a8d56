# One team moves common to v2, and all 18 components follow.
site: master
components:
- {forall: running}
- {component: common, version: v2}
---
site: worker1
components:
- {forall: running}
