apiVersion: 1
providers:
  - name: rearm
    folder: rearm
    type: file
    options:
      path: /var/lib/grafana/dashboards
