apiVersion: 1
providers:
  - {name: Tutti, type: file, options: {path: /dashboards}}
