# The shop team's file: two services on the data team's database, behind a gateway.
include: types.yaml
sites:
  shop:
    components:
      orders:
        type: service
        count: 3
        state: running
        version: v1
        connect:
          backend: &db {to: [data/db-1.api, data/db-2.api, data/db-3.api], at_least: majority}
      search:
        type: service
        count: 5
        state: running
        version: v1
        connect:
          backend: *db
      gateway:
        type: gateway
        state: running
        connect:
          orders: {to: orders.api, at_least: majority}
          search: {to: search.api, at_least: majority}
