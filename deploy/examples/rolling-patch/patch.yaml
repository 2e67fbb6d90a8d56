# Three replicas are patched while two keep serving.
site: data
behaviors:
- {component: db1, behavior: patch}
- {component: db2, behavior: patch}
- {component: db3, behavior: patch}
components:
- {forall: running}
---
site: web
components:
- {forall: running}
