sites:
  api:
    components:
      api: {type: service, state: running, connect: {backend: data/db.sql}}
