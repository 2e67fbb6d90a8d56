site: worker1
components:
  - forall: running
  - {component: nova, version: v2}
