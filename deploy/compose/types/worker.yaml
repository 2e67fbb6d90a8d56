# What only a worker site runs. Life cycles after Philippe et al. (SANER 2024).
types:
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
        pull: {from: initiated, to: configured, takes: 3s, <<: &step {run: [step], idempotent: true}}
        configure: {from: initiated, to: configured, takes: 5s, <<: *step}
        bootstrap: {from: configured, to: bootstrapped, takes: 26s, <<: *step}
        start: {from: bootstrapped, to: restarted, takes: 13s, <<: *step}
        register: {from: restarted, to: registered, takes: 3s, <<: *step}
        check: {from: registered, to: deployed, takes: 13s, <<: *step}
      interrupt:
        interrupt: {from: deployed, to: interrupted, takes: 1s, <<: *step}
      pause:
        pause: {from: interrupted, to: bootstrapped, takes: 1s, <<: *step}
      update:
        update: {from: interrupted, to: configured, takes: 2s, <<: *step}
      uninstall:
        uninstall: {from: interrupted, to: initiated, takes: 5s, <<: *step}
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
        pull: {from: initiated, to: pulled, <<: *step}
        deploy: {from: pulled, to: deployed, <<: *step}
      stop:
        stop: {from: deployed, to: pulled, <<: *step}
      uninstall:
        turnoff: {from: deployed, to: initiated, <<: *step}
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
        pull: {from: initiated, to: pulled, <<: *step}
        configure: {from: initiated, to: pulled, <<: *step}
        register: {from: initiated, to: pulled, <<: *step}
        deploy: {from: pulled, to: deployed, <<: *step}
      stop:
        stop: {from: deployed, to: pulled, <<: *step}
      uninstall:
        turnoff: {from: deployed, to: initiated, <<: *step}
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
        pull: {from: initiated, to: pulled, <<: *step}
        configure: {from: initiated, to: pulled, <<: *step}
        create_db: {from: initiated, to: pulled, <<: *step}
        upgrade_db: {from: pulled, to: ready, <<: *step}
        upgrade_api_db: {from: pulled, to: ready, <<: *step}
        start: {from: ready, to: restarted, <<: *step}
        check: {from: restarted, to: deployed, <<: *step}
        cell_setup: {from: pulled, to: deployed, <<: *step}
      interrupt:
        interrupt: {from: deployed, to: interrupted, <<: *step}
      pause:
        pause: {from: interrupted, to: ready, <<: *step}
      update:
        unpull: {from: interrupted, to: pulled, <<: *step}
      uninstall:
        uninstall: {from: interrupted, to: initiated, <<: *step}
