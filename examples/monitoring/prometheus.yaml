global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: lockgate
    # For workers with credentials, the token of a read-only user:
    # authorization: {credentials_file: lockgate.token}
    static_configs:
      - targets: ["127.0.0.1:8083"]   # every worker, and not a load balancer
