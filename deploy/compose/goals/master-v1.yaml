site: master
components:
  - forall: running
  - {component: common, version: v1}
