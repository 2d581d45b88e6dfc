# Each alert fires when it should, and stays silent in the nearest case where it should not.
# These take days to show, so they are evaluated hourly. Run: promtool test rules deploy/prometheus/tests/*.yml
rule_files: [../rules.yml]
evaluation_interval: 1h
tests:
  - name: a day without input matters only where input is usual
    interval: 1h
    input_series:
      - {series: 'sleepstream_events_total{job="sleepstream", service="dropout", topic="diary-events"}', values: 0 500x30}
      - {series: 'sleepstream_events_total{job="sleepstream", service="dropout", topic="journey-events"}', values: 0 5x30}
    alert_rule_test:
      - {alertname: SleepstreamInputStopped, eval_time: 20h}
      - alertname: SleepstreamInputStopped
        eval_time: 26h
        exp_alerts:
          - exp_labels: {job: sleepstream, severity: warning, service: dropout, topic: diary-events}
            exp_annotations: {summary: "No diary-events have arrived for a day."}

  - name: a weak model matters once it raises the alerts
    interval: 1h
    input_series:
      - {series: 'sleepstream_learner_auc{job="sleepstream", service="learner"}', values: 0.51x16 0.7x5}
      - {series: 'sleepstream_learner_trained{job="sleepstream", service="learner"}', values: 0x6 1x20}
    alert_rule_test:
      - {alertname: SleepstreamDropoutModelWeak, eval_time: 10h}
      - alertname: SleepstreamDropoutModelWeak
        eval_time: 14h
        exp_alerts:
          - exp_labels: {job: sleepstream, severity: warning, service: learner}
            exp_annotations: {summary: "The dropout model's live AUC is 0.51."}
      - {alertname: SleepstreamDropoutModelWeak, eval_time: 18h}

  - name: risks that are too low are miscalibrated too
    interval: 1h
    input_series:
      - {series: 'sleepstream_learner_predicted_rate{job="sleepstream", service="learner"}', values: 0.1x16 0.19x5}
      - {series: 'sleepstream_learner_observed_rate{job="sleepstream", service="learner"}', values: 0.2x22}
      - {series: 'sleepstream_learner_trained{job="sleepstream", service="learner"}', values: 0x6 1x20}
    alert_rule_test:
      - {alertname: SleepstreamDropoutModelMiscalibrated, eval_time: 10h}
      - alertname: SleepstreamDropoutModelMiscalibrated
        eval_time: 14h
        exp_alerts:
          - exp_labels: {job: sleepstream, severity: warning, service: learner}
            exp_annotations: {summary: "Predicted and observed dropout differ by 0.10."}
      - {alertname: SleepstreamDropoutModelMiscalibrated, eval_time: 18h}

  - name: a steady rate of alerts is no surge, even in the first week
    interval: 1h
    input_series:
      - {series: 'sleepstream_dropout_alerts_total{job="sleepstream", service="dropout", status="raised"}', values: 0+2x192 394+10x24}
      - {series: 'up{job="sleepstream", service="dropout"}', values: 1x220}
    alert_rule_test:
      - {alertname: SleepstreamDropoutAlertSurge, eval_time: 2d}
      - {alertname: SleepstreamDropoutAlertSurge, eval_time: 8d}
      - alertname: SleepstreamDropoutAlertSurge
        eval_time: 9d
        exp_alerts:
          - exp_labels: {job: sleepstream, severity: warning, service: dropout}
            exp_annotations: {summary: "Over three times as many dropout alerts as usual were raised in a day."}
