# Alert rules for streameval's Prometheus collector. Fit the numbers to your model and traffic.
groups:
  - name: streameval
    rules:
      - alert: ModelAucDropped
        # The upper bound, so that a capped estimate cannot raise it. Few rows make AUC noisy.
        expr: streameval_roc_auc_upper_bound < 0.7 and streameval_rows >= 500
        for: 5m
        annotations:
          summary: AUC is under 0.7 ({{ $labels.scope }} {{ $labels.slice }})

      - alert: ModelHasNoData
        # With no rows, or one class only, AUC is NaN. That is under no limit, so the rule above
        # stays silent. NaN is the one value that differs from itself.
        expr: >
          streameval_roc_auc{scope="overall"} != streameval_roc_auc{scope="overall"}
          or absent(streameval_rows)
        for: 15m
        annotations:
          summary: The window has no AUC, or its exporter is gone
