# What every OpenStack site runs. Life cycles after Philippe et al. (SANER 2024).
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
        deploy: {from: initiated, to: deployed, <<: &step {run: [step], idempotent: true}}
      uninstall:
        uninstall: {from: deployed, to: initiated, <<: *step}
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
        deploy: {from: initiated, to: deployed, <<: *step}
      uninstall:
        uninstall: {from: deployed, to: initiated, <<: *step}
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
        configure: {from: initiated, to: configured, <<: *step}
        deploy: {from: configured, to: deployed, <<: *step}
      stop:
        stop: {from: deployed, to: configured, <<: *step}
      uninstall:
        uninstall: {from: deployed, to: initiated, <<: *step}
