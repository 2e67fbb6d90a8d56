# What only the master site runs. Life cycles after Philippe et al. (SANER 2024).
types:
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
