site: web
behaviors:
  - {component: shop, behavior: stop}
