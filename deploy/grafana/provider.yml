apiVersion: 1
providers:
  - {name: ichtriage, type: file, options: {path: /etc/grafana/dashboards}}
