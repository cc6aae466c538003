# The service, Prometheus and Grafana, on this machine's loopback address. See docs/monitoring.md.
name: fewlabel

services:
  fewlabel:
    build: ..
    image: fewlabel
    user: ${FEWLABEL_USER:?Set it to the owner of the project, as UID:GID}
    environment:
      FEWLABEL_API_KEY: ${FEWLABEL_API_KEY:?Set it to a long random string}
      FEWLABEL_INFERENCE_KEY: ${FEWLABEL_INFERENCE_KEY:?Set it to another, for apps and Prometheus}
      FEWLABEL_CAPTURE: ${FEWLABEL_CAPTURE:-0}
    volumes:
      - ${FEWLABEL_PROJECT:?Set it to the absolute path of a trained project}:/project
    ports:
      - 127.0.0.1:3000:3000
    stop_grace_period: 30s
    restart: unless-stopped

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    secrets:
      - fewlabel_key
    ports:
      - 127.0.0.1:9090:9090
    restart: unless-stopped

  grafana:
    image: docker.io/grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Set it to the password of the user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fewlabel.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/fewlabel.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/fewlabel.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/fewlabel.json:ro
      - grafana:/var/lib/grafana
    ports:
      - 127.0.0.1:3001:3000
    restart: unless-stopped

secrets:
  fewlabel_key:
    environment: FEWLABEL_INFERENCE_KEY

volumes:
  prometheus:
  grafana:
