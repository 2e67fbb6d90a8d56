# Both teams want v3, and the shop must stay open. The planner finds that they must go by way of v2.
site: data
components:
  - {component: db, version: v3}
---
site: shop
components:
  - {component: orders, version: v3}
  - {component: search, version: v3}
ports:
  - {component: gateway, port: https, status: uninterrupted}
