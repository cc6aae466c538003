rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: drift pages within minutes if it persists, and never for stray windows
    interval: 1m
    input_series:
      - {series: fewlabel_model_info, values: 1x140}
      - {series: 'fewlabel_drift_detected{instance="shifted"}', values: 0x9 1x130}
      - {series: 'fewlabel_drift_detected{instance="stray"}', values: 0x9 1 0 0 1 1 0x120}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 12m}
      - {expr: 'count_over_time(ALERTS{instance="stray"}[3h])', eval_time: 130m}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="FewlabelDrift", instance="shifted"}', value: 1}]
      - expr: count by (instance) (ALERTS{alertname="FewlabelDriftLasting", alertstate="firing"})
        eval_time: 130m
        exp_samples: [{labels: '{instance="shifted"}', value: 1}]

  - name: a quiet service pages only on a test that is well past its limit
    interval: 1m
    input_series:
      - {series: fewlabel_model_info, values: 1x140}
      - {series: 'fewlabel_drift_detected{instance="weak"}', values: 1x20}
      - {series: 'fewlabel_prediction_confidence_count{instance="weak"}', values: 0+60x20}
      - {series: 'fewlabel_window_predictions{instance="weak"}', values: 500x20}
      - {series: 'fewlabel_drift_test_value{instance="weak", test="novelty"}', values: 3.3x20}
      - {series: 'fewlabel_drift_test_limit{instance="weak", test="novelty"}', values: 3x20}
      - {series: 'fewlabel_drift_detected{instance="strong"}', values: 1x20}
      - {series: 'fewlabel_prediction_confidence_count{instance="strong"}', values: 0+60x20}
      - {series: 'fewlabel_window_predictions{instance="strong"}', values: 500x20}
      - {series: 'fewlabel_drift_test_value{instance="strong", test="novelty"}', values: 6x20}
      - {series: 'fewlabel_drift_test_limit{instance="strong", test="novelty"}', values: 3x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="FewlabelDrift", instance="strong"}', value: 1}]

  - name: a low estimate pages only with enough data and a test that fires
    interval: 1m
    input_series:
      - {series: fewlabel_model_info, values: 1x140}
      - {series: fewlabel_reference_accuracy, values: 0.9x20}
      - {series: fewlabel_estimated_accuracy, values: 0.7x20}
      - {series: fewlabel_window_ready, values: 0x9 1x10}
      - {series: fewlabel_drift_detected, values: 0x9 1x10}
      - {series: 'fewlabel_reference_accuracy{instance="by chance"}', values: 0.9x20}
      - {series: 'fewlabel_estimated_accuracy{instance="by chance"}', values: 0.7x20}
      - {series: 'fewlabel_window_ready{instance="by chance"}', values: 1x20}
      - {series: 'fewlabel_drift_detected{instance="by chance"}', values: 0x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m}
      - expr: count by (alertname) (ALERTS{alertname="FewlabelAccuracyFell", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="FewlabelAccuracyFell"}', value: 1}]

  - name: corrected pseudo-labels count once there are thirty reviews
    interval: 1m
    input_series:
      - {series: fewlabel_model_info, values: 1x140}
      - {series: 'fewlabel_pseudo_label_random_reviews_total{outcome="confirmed"}', values: 0+2x40}
      - {series: 'fewlabel_pseudo_label_random_reviews_total{outcome="corrected"}', values: 0+1x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 8m}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="FewlabelPseudoLabelsWrong"}', value: 1}]

  - name: a failed refit counts only while labels still wait
    interval: 1m
    input_series:
      - {series: fewlabel_model_info, values: 1x140}
      - {series: 'fewlabel_refits_total{instance="stuck", outcome="failed"}', values: 0+6x20}
      - {series: 'fewlabel_refit_pending{instance="stuck"}', values: 1x20}
      - {series: 'fewlabel_refits_total{instance="recovered", outcome="failed"}', values: 0 1x20}
      - {series: 'fewlabel_refit_pending{instance="recovered"}', values: 1 1 0x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{alertname="FewlabelRefitFailing", instance="stuck"}', value: 1}]

  - name: the service's failures page, and its callers' mistakes do not
    interval: 1m
    input_series:
      - {series: fewlabel_model_info, values: 1x140}
      - {series: 'fewlabel_requests_total{instance="ours", status="200"}', values: 0+90x20}
      - {series: 'fewlabel_requests_total{instance="ours", status="503"}', values: 0+10x20}
      - {series: 'fewlabel_requests_total{instance="theirs", status="422"}', values: 0+90x20}
      - {series: 'up{instance="gone", job="fewlabel"}', values: 1 0x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="FewlabelRequestsFailing", instance="ours"}', value: 1}
          - {labels: '{alertname="FewlabelDown", instance="gone"}', value: 1}

  - name: the database goes, and then the service's metrics
    interval: 1m
    input_series:
      - {series: fewlabel_database_up, values: 1x4 0x5}
      - {series: fewlabel_model_info, values: 1x10}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 9m
        exp_samples:
          - {labels: 'ALERTS{alertname="FewlabelDatabaseDown", alertstate="firing", severity="page"}', value: 1}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - {labels: 'ALERTS{alertname="FewlabelMetricsAbsent", alertstate="firing", severity="page"}', value: 1}
