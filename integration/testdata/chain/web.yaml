sites:
  web:
    components:
      shop: {type: service, state: running, connect: {backend: api/api.http}}
      sign: {type: lamp}
