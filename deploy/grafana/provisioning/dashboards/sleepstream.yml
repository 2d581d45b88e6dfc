apiVersion: 1
providers:
  - name: sleepstream
    folder: sleepstream
    type: file
    options: {path: /etc/grafana/dashboards}
