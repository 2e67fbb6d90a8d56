site: web
components:
  - {component: shop, version: v1}
