site: data
components:
  - {component: lamp, status: running}
