# The first replica at v3 fails its probe, so the other two stay as they are.
site: web
components:
  - {component: app1, version: v3}
  - {component: app2, version: v3}
  - {component: app3, version: v3}
