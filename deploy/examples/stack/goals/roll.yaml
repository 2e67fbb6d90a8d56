# The proxy needs two replicas, so they take turns.
site: web
components:
  - {component: app1, version: v2}
  - {component: app2, version: v2}
  - {component: app3, version: v2}
