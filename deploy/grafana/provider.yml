apiVersion: 1
providers:
  - name: fewlabel
    options:
      path: /etc/grafana/dashboards
