# A control plane and two nodes at 1.28, with Kubernetes' version-skew rules.
types:
  first-apiserver:
    places: [absent, up]
    initial: absent
    running: up
    versions: ['1.28', '1.29', '1.30', '1.31', '1.32']
    upgrade:
      by: [upgrade]
      paths:
        '1.28': ['1.29']
        '1.29': ['1.30']
        '1.30': ['1.31']
        '1.31': ['1.32']
    provides:
      api: [up]
    behaviors:
      install:
        install: {from: absent, to: up, takes: 60s}
      upgrade:
        replace: {from: up, to: up, takes: 40s}
  apiserver:
    places: [absent, up]
    initial: absent
    running: up
    versions: ['1.28', '1.29', '1.30', '1.31', '1.32']
    upgrade:
      by: [upgrade]
      paths:
        '1.28': ['1.29']
        '1.29': ['1.30']
        '1.30': ['1.31']
        '1.31': ['1.32']
    provides:
      api: [up]
    uses:
      peers:
        places: [up]
        version:
          '1.28': ['1.28', '1.29']
          '1.29': ['1.28', '1.29', '1.30']
          '1.30': ['1.29', '1.30', '1.31']
          '1.31': ['1.30', '1.31', '1.32']
          '1.32': ['1.31', '1.32']
    behaviors:
      install:
        install: {from: absent, to: up, takes: 60s}
      upgrade:
        replace: {from: up, to: up, takes: 40s}
  controllers:
    places: [absent, up]
    initial: absent
    running: up
    versions: ['1.28', '1.29', '1.30', '1.31', '1.32']
    upgrade:
      by: [upgrade]
      paths:
        '1.28': ['1.29']
        '1.29': ['1.30']
        '1.30': ['1.31']
        '1.31': ['1.32']
    uses:
      api:
        places: [up]
        version:
          '1.28': ['1.28', '1.29']
          '1.29': ['1.29', '1.30']
          '1.30': ['1.30', '1.31']
          '1.31': ['1.31', '1.32']
          '1.32': ['1.32']
    behaviors:
      install:
        install: {from: absent, to: up, takes: 60s}
      upgrade:
        replace: {from: up, to: up, takes: 20s}
  kubelet:
    places: [absent, up, drained, replaced]
    initial: absent
    running: up
    versions: ['1.28', '1.29', '1.30', '1.31', '1.32']
    upgrade:
      by: [upgrade]
    uses:
      api:
        places: [up]
        version:
          '1.28': ['1.28', '1.29', '1.30', '1.31']
          '1.29': ['1.29', '1.30', '1.31', '1.32']
          '1.30': ['1.30', '1.31', '1.32']
          '1.31': ['1.31', '1.32']
          '1.32': ['1.32']
    behaviors:
      install:
        install: {from: absent, to: up, takes: 60s}
      upgrade:
        drain: {from: up, to: drained, takes: 90s, needs: [api]}
        replace: {from: drained, to: replaced, takes: 30s}
        uncordon: {from: replaced, to: up, takes: 5s, needs: [api]}
sites:
  platform:
    components:
      api1: {type: first-apiserver, state: running, version: '1.28'}
      api2:
        type: apiserver
        state: running
        version: '1.28'
        connect:
          peers: {to: [api1.api]}
      controllers:
        type: controllers
        state: running
        version: '1.28'
        connect:
          api: {to: [api1.api, api2.api]}
  apps:
    components:
      node1:
        type: kubelet
        state: running
        version: '1.28'
        connect:
          api: {to: [platform/api1.api, platform/api2.api]}
      node2:
        type: kubelet
        state: running
        version: '1.28'
        connect:
          api: {to: [platform/api1.api, platform/api2.api]}
