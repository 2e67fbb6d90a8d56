# The proxy closes and the replicas stop first. All come back afterwards.
site: data
behaviors:
  - {component: db, behavior: restart}
