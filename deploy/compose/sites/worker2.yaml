sites:
  worker2:
    components:
      facts: {type: facts, state: running}
      common: {type: common, state: running, connect: {facts: facts.service}}
      haproxy: {type: daemon, state: running, connect: {facts: facts.service}}
      memcached: {type: daemon, state: running, connect: {facts: facts.service}}
      ovswitch: {type: daemon, state: running, connect: {facts: facts.service}}
      rabbitmq: {type: daemon, state: running, connect: {facts: facts.service}}
      mariadb:
        type: mariadb-worker
        state: running
        connect: {haproxy: haproxy.service, common: common.service, master: master/mariadb.service}
      keystone: {type: keystone, state: running, connect: {mariadb: mariadb.service}}
      glance: {type: api, state: running, connect: {mariadb: mariadb.service, keystone: keystone.service}}
      neutron: {type: api, state: running, connect: {mariadb: mariadb.service, keystone: keystone.service}}
      nova: {type: nova, state: running, connect: {mariadb: mariadb.service, keystone: keystone.service}}
