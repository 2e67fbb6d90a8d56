# The edge team's file: HAProxy. While it is closed, it answers with a maintenance page.
types:
  haproxy:
    places: [absent, closed, open, crashed]
    initial: absent
    running: open
    destructive: []
    params:
      folder: {default: /var/tmp/tutti-stack, on_change: remove}
      port: {required: true, on_change: reload}
    provides:
      http: [open]
    uses:
      app: {places: [open], on_change: reload}
    probe: {run: ./haproxy.sh probe, failed: crashed, interval: 2s, timeout: 30s, failures: 2}
    behaviors:
      deploy:
        start: &start {from: absent, to: closed, run: ./haproxy.sh close, idempotent: true, timeout: 1m, retries: 2}
        open: &open {from: closed, to: open, run: ./haproxy.sh open, needs: [app], idempotent: true, timeout: 1m}
      reload:
        reload: {<<: *open, from: open}
      # It needs the replicas, for the requests that it has already passed on.
      close:
        close: {from: open, to: closed, run: ./haproxy.sh close, needs: [app], idempotent: true, timeout: 1m}
      recover:
        start: {<<: *start, from: crashed}
      remove:
        wipe: {from: closed, to: absent, run: ./haproxy.sh wipe, idempotent: true, timeout: 1m}
sites:
  edge:
    reconcile: on
    components:
      proxy:
        type: haproxy
        params: {port: 18080}
        connect:
          app: {to: [web/app1.http, web/app2.http, web/app3.http], at_least: 2}
