# The runbook is in docs/monitoring.md. Test with `promtool test rules alerts_test.yml`.
groups:
  - name: fewlabel-model
    rules:
      # Up to 1% of unshifted windows fire a test, so the signal must persist. On a quiet service
      # one such window can last for minutes; there a test must also be well past its limit.
      - alert: FewlabelDrift
        expr: |
          avg_over_time(fewlabel_drift_detected[5m]) > 0.6
          unless (
            increase(fewlabel_prediction_confidence_count[5m]) < 3 * fewlabel_window_predictions
            and max without (test) (fewlabel_drift_test_value / fewlabel_drift_test_limit) < 1.3
          )
        for: 2m
        labels:
          severity: page
        annotations:
          summary: Traffic no longer resembles the pool. /drift says which test fired.

      - alert: FewlabelDriftLasting
        expr: avg_over_time(fewlabel_drift_detected[1h]) > 0.9
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: A drift test has fired for over an hour.

      - alert: FewlabelAccuracyFell
        expr: |
          fewlabel_reference_accuracy - fewlabel_estimated_accuracy > 0.1
          and fewlabel_window_ready == 1
          and fewlabel_drift_detected == 1
        for: 5m
        labels:
          severity: page
        annotations:
          summary: Estimated accuracy is over 10 points lower on traffic than on the reference.

      - alert: FewlabelPseudoLabelsWrong
        expr: |
          sum without (outcome) (
            increase(fewlabel_pseudo_label_random_reviews_total{outcome="corrected"}[7d])
          ) / sum without (outcome) (increase(fewlabel_pseudo_label_random_reviews_total[7d])) > 0.2
          and sum without (outcome) (increase(fewlabel_pseudo_label_random_reviews_total[7d])) >= 30
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: People corrected over a fifth of the pseudo-labels drawn at random this week.

  - name: fewlabel-service
    rules:
      - alert: FewlabelRefitFailing
        expr: |
          sum without (outcome) (increase(fewlabel_refits_total{outcome="failed"}[5m])) > 0
          and fewlabel_refit_pending == 1
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: Refits fail, so new labels do not reach the model.

      - alert: FewlabelRequestsFailing
        expr: |
          sum without (route, status) (rate(fewlabel_requests_total{status=~"5..|429"}[5m]))
            / sum without (route, status) (rate(fewlabel_requests_total[5m])) > 0.05
        for: 5m
        labels:
          severity: page
        annotations:
          summary: Over 5% of requests fail or are turned away.

      - alert: FewlabelDown
        expr: up{job="fewlabel"} == 0
        for: 2m
        labels:
          severity: page
        annotations:
          summary: Prometheus cannot scrape the service.

      - alert: FewlabelMetricsAbsent
        expr: absent(fewlabel_model_info)
        for: 5m
        labels:
          severity: page
        annotations:
          summary: No service reports a served model, so no other alert can fire.

      - alert: FewlabelDatabaseDown
        expr: fewlabel_database_up == 0
        for: 2m
        labels:
          severity: page
        annotations:
          summary: The project's database does not answer. Only predict and embed work.
