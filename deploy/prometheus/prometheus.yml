global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]

scrape_configs:
  - job_name: sleepstream
    # The workers' metrics carry `service` themselves.
    honor_labels: true
    # A name has one address for each replica.
    dns_sd_configs:
      - names: [gateway, diary, trainer, scoring, dropout, learner, recorder, notifier]
        type: A
        port: 8000
        refresh_interval: 15s
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: service}
