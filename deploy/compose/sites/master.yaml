sites:
  master:
    components:
      facts: {type: facts, state: running}
      common: {type: common, state: running, connect: {facts: facts.service}}
      haproxy: {type: daemon, state: running, connect: {facts: facts.service}}
      memcached: {type: daemon, state: running, connect: {facts: facts.service}}
      ovswitch: {type: daemon, state: running, connect: {facts: facts.service}}
      rabbitmq: {type: daemon, state: running, connect: {facts: facts.service}}
      mariadb:
        type: mariadb-master
        state: running
        connect: {haproxy: haproxy.service, common: common.service}
        open_to: {service: [worker1, worker2]}
