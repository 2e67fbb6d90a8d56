# OpenStack on a master site and a worker site. Life cycles after Philippe et al. (SANER 2024).
types:
  facts:
    places: [initiated, deployed]
    initial: initiated
    running: deployed
    destructive: []
    provides:
      service: [deployed]
    versions: [v1, v2, v3]
    behaviors:
      deploy:
        deploy: {from: initiated, to: deployed}
      uninstall:
        uninstall: {from: deployed, to: initiated}
  daemon:
    places: [initiated, deployed]
    initial: initiated
    running: deployed
    destructive: []
    provides:
      service: [deployed]
    uses:
      facts:
        places: [deployed]
        version: same
    versions: [v1, v2, v3]
    behaviors:
      deploy:
        deploy: {from: initiated, to: deployed}
      uninstall:
        uninstall: {from: deployed, to: initiated}
  common:
    places: [initiated, configured, deployed]
    initial: initiated
    running: deployed
    destructive: []
    provides:
      service: [deployed]
    uses:
      facts:
        places: [configured, deployed]
        version: same
    versions: [v1, v2, v3]
    behaviors:
      deploy:
        configure: {from: initiated, to: configured}
        deploy: {from: configured, to: deployed}
      stop:
        stop: {from: deployed, to: configured}
      uninstall:
        uninstall: {from: deployed, to: initiated}
  mariadb-master:
    places: [initiated, configured, bootstrapped, restarted, registered, deployed, interrupted]
    initial: initiated
    running: deployed
    destructive: []
    provides:
      service: [deployed]
    uses:
      haproxy: [bootstrapped, restarted]
      common:
        places: [restarted, registered, deployed, interrupted]
        version: same
    versions: [v1, v2, v3]
    upgrade:
      by: [update]
    behaviors:
      deploy:
        pull: {from: initiated, to: configured, takes: 3s}
        configure: {from: initiated, to: configured, takes: 5s}
        bootstrap: {from: configured, to: bootstrapped, takes: 26s}
        start: {from: bootstrapped, to: restarted, takes: 13s}
        register: {from: restarted, to: registered, takes: 3s}
        check: {from: registered, to: deployed, takes: 13s}
      interrupt:
        interrupt: {from: deployed, to: interrupted, takes: 1s}
      pause:
        pause: {from: interrupted, to: bootstrapped, takes: 1s}
      update:
        update: {from: interrupted, to: configured, takes: 2s}
      uninstall:
        uninstall: {from: interrupted, to: initiated, takes: 5s}
  mariadb-worker:
    places: [initiated, configured, bootstrapped, restarted, registered, deployed, interrupted]
    initial: initiated
    running: deployed
    destructive: []
    provides:
      service: [deployed]
    uses:
      haproxy: [bootstrapped, restarted]
      common:
        places: [restarted, registered, deployed, interrupted]
        version: same
      master:
        places: [bootstrapped, restarted, registered, deployed, interrupted]
        version: same
    versions: [v1, v2, v3]
    upgrade:
      by: [update]
    behaviors:
      deploy:
        pull: {from: initiated, to: configured, takes: 3s}
        configure: {from: initiated, to: configured, takes: 5s}
        bootstrap: {from: configured, to: bootstrapped, takes: 26s}
        start: {from: bootstrapped, to: restarted, takes: 13s}
        register: {from: restarted, to: registered, takes: 3s}
        check: {from: registered, to: deployed, takes: 13s}
      interrupt:
        interrupt: {from: deployed, to: interrupted, takes: 1s}
      pause:
        pause: {from: interrupted, to: bootstrapped, takes: 1s}
      update:
        update: {from: interrupted, to: configured, takes: 2s}
      uninstall:
        uninstall: {from: interrupted, to: initiated, takes: 5s}
  keystone:
    places: [initiated, pulled, deployed]
    initial: initiated
    running: deployed
    destructive: []
    provides:
      service: [deployed]
    uses:
      mariadb:
        places: [pulled, deployed]
        version: same
    versions: [v1, v2, v3]
    behaviors:
      deploy:
        pull: {from: initiated, to: pulled}
        deploy: {from: pulled, to: deployed}
      stop:
        stop: {from: deployed, to: pulled}
      uninstall:
        turnoff: {from: deployed, to: initiated}
  api:
    places: [initiated, pulled, deployed]
    initial: initiated
    running: deployed
    destructive: []
    provides:
      service: [deployed]
    uses:
      mariadb:
        places: [pulled, deployed]
        version: same
      keystone:
        places: [pulled, deployed]
        version: same
    versions: [v1, v2, v3]
    behaviors:
      deploy:
        pull: {from: initiated, to: pulled}
        configure: {from: initiated, to: pulled}
        register: {from: initiated, to: pulled}
        deploy: {from: pulled, to: deployed}
      stop:
        stop: {from: deployed, to: pulled}
      uninstall:
        turnoff: {from: deployed, to: initiated}
  nova:
    places: [initiated, pulled, ready, restarted, deployed, interrupted]
    initial: initiated
    running: deployed
    destructive: []
    provides:
      service: [deployed]
    uses:
      mariadb:
        places: [pulled, ready, restarted, deployed]
        version: same
      keystone:
        places: [ready, restarted, deployed, interrupted]
        version: same
    versions: [v1, v2, v3]
    upgrade:
      by: [update]
    behaviors:
      deploy:
        pull: {from: initiated, to: pulled}
        configure: {from: initiated, to: pulled}
        create_db: {from: initiated, to: pulled}
        upgrade_db: {from: pulled, to: ready}
        upgrade_api_db: {from: pulled, to: ready}
        start: {from: ready, to: restarted}
        check: {from: restarted, to: deployed}
        cell_setup: {from: pulled, to: deployed}
      interrupt:
        interrupt: {from: deployed, to: interrupted}
      pause:
        pause: {from: interrupted, to: ready}
      update:
        unpull: {from: interrupted, to: pulled}
      uninstall:
        uninstall: {from: interrupted, to: initiated}
sites:
  master:
    components:
      facts: {type: facts, state: running}
      common:
        type: common
        state: running
        connect:
          facts: facts.service
      haproxy:
        type: daemon
        state: running
        connect:
          facts: facts.service
      memcached:
        type: daemon
        state: running
        connect:
          facts: facts.service
      ovswitch:
        type: daemon
        state: running
        connect:
          facts: facts.service
      rabbitmq:
        type: daemon
        state: running
        connect:
          facts: facts.service
      mariadb:
        type: mariadb-master
        state: running
        connect:
          haproxy: haproxy.service
          common: common.service
  worker1:
    components:
      facts: {type: facts, state: running}
      common:
        type: common
        state: running
        connect:
          facts: facts.service
      haproxy:
        type: daemon
        state: running
        connect:
          facts: facts.service
      memcached:
        type: daemon
        state: running
        connect:
          facts: facts.service
      ovswitch:
        type: daemon
        state: running
        connect:
          facts: facts.service
      rabbitmq:
        type: daemon
        state: running
        connect:
          facts: facts.service
      mariadb:
        type: mariadb-worker
        state: running
        connect:
          haproxy: haproxy.service
          common: common.service
          master: master/mariadb.service
      keystone:
        type: keystone
        state: running
        connect:
          mariadb: mariadb.service
      glance:
        type: api
        state: running
        connect:
          mariadb: mariadb.service
          keystone: keystone.service
      neutron:
        type: api
        state: running
        connect:
          mariadb: mariadb.service
          keystone: keystone.service
      nova:
        type: nova
        state: running
        connect:
          mariadb: mariadb.service
          keystone: keystone.service
