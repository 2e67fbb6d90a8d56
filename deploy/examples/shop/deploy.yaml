# Both teams want everything running.
site: data
components:
  - forall: running
---
site: web
components:
  - forall: running
