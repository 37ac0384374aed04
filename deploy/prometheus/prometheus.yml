# Scrapes Corelane and evaluates its alerts: prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each cluster. The alerts expect its name to start with "corelane".
  - job_name: corelane
    # For a series for each partition as well:
    # params:
    #   detail: [partitions]
    static_configs:
      # Each node's admin.listener. To reach it from another host, set admin.listener=:9644.
      - targets: ["127.0.0.1:9644"]
