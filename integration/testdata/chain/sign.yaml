site: web
components:
  - {component: sign, status: running}
