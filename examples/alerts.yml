# Alert rules for streameval's metrics. Fit the numbers to your model and traffic.
#
# Where it can, a rule tests the end of a confidence interval, so that it is silent on noise and
# still fires on few rows. class="" leaves out the series of single classes.
groups:
  - name: streameval
    rules:
      - alert: ReviewHasFindings
        # This needs no tuning, and covers most of what follows. The live page has the details.
        expr: streameval_findings > 0
        for: 10m
        annotations:
          summary: The review has found {{ $labels.kind }} ({{ $labels.scope }} {{ $labels.slice }})

      - alert: ReviewIncomplete
        # A new monitor has too few rows at first. Wait for longer than its --delay.
        expr: streameval_review_incomplete == 1
        for: 6h
        annotations:
          summary: The review cannot make every check, so its silence proves nothing

      - alert: ModelAucDropped
        # The first part is for a binary model. The second is for several classes, whose mean AUC
        # has no interval.
        expr: >
          (streameval_roc_auc_ci_upper{scope!~"baseline.*"} < 0.7
           and streameval_support_of_rarer_class >= 5)
          or ((streameval_roc_auc_upper_bound{class="", average=~"|macro", scope!~"baseline.*"} < 0.7
               unless streameval_roc_auc_ci_upper)
              and ignoring (average) streameval_rows >= 500
              unless streameval_support_of_rarer_class < 30)
        for: 5m
        annotations:
          summary: AUC is under 0.7 ({{ $labels.scope }} {{ $labels.slice }})

      - alert: ModelNoBetterThanChance
        # Only a task with several classes has averages, with or without scores.
        expr: >
          streameval_kappa_ci_upper{scope!~"baseline.*"} < 0.25
          and streameval_rows >= 30
          and ignoring (average) streameval_f1{average="macro"}
        for: 5m
        annotations:
          summary: The classes are close to guessed ({{ $labels.scope }} {{ $labels.slice }})

      - alert: SliceFarWorse
        expr: >
          streameval_roc_auc_ci_upper{scope="slice"}
            < on (job, instance) group_left () (streameval_roc_auc_ci_lower{scope="overall"} - 0.1)
          and streameval_support_of_rarer_class >= 5
        for: 10m
        annotations:
          summary: The AUC of {{ $labels.slice }} is far below that of all rows

      - alert: ModelWorseThanBefore
        expr: >
          streameval_roc_auc_ci_upper{scope="overall"}
            < quantile_over_time(0.9, streameval_roc_auc_ci_lower{scope="overall"}[1d]) - 0.05
          or streameval_accuracy_ci_upper{scope="overall"}
            < quantile_over_time(0.9, streameval_accuracy_ci_lower{scope="overall"}[1d]) - 0.1
        for: 10m
        annotations:
          summary: The model is clearly worse than at its best in the last day

      - alert: ScoresShifted
        # This needs no labels. The first part needs --reference, and the second compares with the past.
        expr: >
          (streameval_drift_psi > 0.25
           or abs(log2(streameval_unlabelled_predicted_rate
                       / quantile_over_time(0.5, streameval_unlabelled_predicted_rate[1d]))) > 1
              and streameval_unlabelled_rows
                  * quantile_over_time(0.5, streameval_unlabelled_predicted_rate[1d]) >= 50)
          and (streameval_unlabelled_rows or streameval_rows) >= 500
        for: 10m
        annotations:
          summary: The scores have shifted ({{ $labels.scope }} {{ $labels.slice }})

      - alert: LabelsStopped
        expr: >
          streameval_coverage < 0.5 * quantile_over_time(0.9, streameval_coverage[1d])
          and streameval_predictions * quantile_over_time(0.9, streameval_coverage[1d]) >= 30
        for: 10m
        annotations:
          summary: Under half the usual labels have come ({{ $labels.scope }} {{ $labels.slice }})

      - alert: SliceRowsStopped
        # A slice with no rows has no series, and so there is no 0 to compare with.
        expr: >
          (max_over_time(streameval_unlabelled_rows{scope="slice"}[6h]) >= 50
           unless streameval_unlabelled_rows > 0)
          or (max_over_time(streameval_rows{scope="slice"}[6h]) >= 50
              unless (streameval_rows > 0 or streameval_predictions > 0))
        for: 10m
        annotations:
          summary: "{{ $labels.slice }} had rows, and now has none"

      - alert: ModelHasNoData
        # With no rows, accuracy is NaN. NaN is never below a limit, so the rules above stay silent.
        expr: >
          (streameval_rows{scope="overall"} == 0 unless streameval_unlabelled_rows > 0)
          or (streameval_rows{scope="overall"} == 0 and streameval_predictions > 0)
          or (streameval_support_of_rarer_class{scope="overall"} == 0 and streameval_rows >= 500)
          or absent({__name__=~"streameval_(unlabelled_)?rows"})
        for: 15m
        annotations:
          summary: The window has no rows or just one class, or its exporter is gone

      - alert: PredictionsEvicted
        expr: increase(streameval_join_evicted_total[15m]) > 0
        annotations:
          summary: Predictions are given up before their labels come. Raise --max-pending, or use --store.

      - alert: BadLines
        expr: rate(streameval_bad_lines_total[15m]) > 0.01 * rate(streameval_lines_total[15m])
        for: 5m
        annotations:
          summary: Over 1% of the lines are skipped as bad {{ $labels.shard }}

      - alert: CheckpointFailing
        expr: streameval_checkpoint_failing == 1
        for: 5m
        annotations:
          summary: The checkpoint cannot be saved, so a restart would lose rows

      - alert: ShardNotOk
        expr: streameval_shard_state{state!="ok"} == 1
        for: 5m
        annotations:
          summary: "{{ $labels.shard }} is {{ $labels.state }}"
