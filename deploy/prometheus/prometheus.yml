global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One target for each server, however many workers it runs.
  - job_name: fewlabel
    authorization:
      credentials_file: /run/secrets/fewlabel_key
    static_configs:
      - targets: ["fewlabel:3000"]
