# One job for each site, since a site shows its metrics only to its own people.
global:
  scrape_interval: 5s
scrape_configs:
  - job_name: master
    scheme: https
    tls_config:
      ca_file: /tls/master/ca.crt
      cert_file: /tls/master/tls.crt
      key_file: /tls/master/tls.key
      server_name: master.tutti
    static_configs:
      - targets: ["master-planner:7401", "master-executor:7401", "master-statestore:7401", "master-explainer:7401", "master-peer:7401"]
  - job_name: worker1
    scheme: https
    tls_config:
      ca_file: /tls/worker1/ca.crt
      cert_file: /tls/worker1/tls.crt
      key_file: /tls/worker1/tls.key
      server_name: worker1.tutti
    static_configs:
      - targets: ["worker1-planner:7401", "worker1-executor:7401", "worker1-statestore:7401", "worker1-explainer:7401", "worker1-peer:7401"]
  - job_name: worker2
    scheme: https
    tls_config:
      ca_file: /tls/worker2/ca.crt
      cert_file: /tls/worker2/tls.crt
      key_file: /tls/worker2/tls.key
      server_name: worker2.tutti
    static_configs:
      - targets: ["worker2-planner:7401", "worker2-executor:7401", "worker2-statestore:7401", "worker2-explainer:7401", "worker2-peer:7401"]
