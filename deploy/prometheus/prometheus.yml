# For the compose file. Elsewhere, keep the job's name, which the rules use, and list every instance.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: rearm
    static_configs:
      - targets: ["rearm:9788"]
    # If rearm has a token:
    # authorization:
    #   credentials_file: /run/secrets/rearm-token
