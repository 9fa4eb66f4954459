# A stage's deps hold all the code it imports, and its params all the keys it may read; tests hold both.
stages:
  synthetic:
    desc: Generate the street scenes, if they are the source
    cmd: python src/stage.py synthetic
    deps:
      - src/stage.py
      - src/uqdet/core
      - src/uqdet/datasets/synthetic
      - src/uqdet/params/section.py
      - src/uqdet/params/synthetic.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/synthetic.py
    params:
      - data.source
      - synthetic
    outs:
      - data/synthetic

  download:
    desc: Check params.yaml, fetch the data and list its files
    cmd: python src/stage.py download
    always_changed: true
    deps:
      - data/synthetic
      - src/uqdet/core
      - src/uqdet/datasets
      - src/uqdet/images
      - src/uqdet/params
      - src/uqdet/stages/download.py
      - src/uqdet/stages/frames.py
    outs:
      - data/raw

  prepare:
    desc: Read the labels and check every image
    cmd: python src/stage.py prepare
    deps:
      - data/raw
      - src/stage.py
      - src/uqdet/core
      - src/uqdet/datasets
      - src/uqdet/images
      - src/uqdet/params/data.py
      - src/uqdet/params/section.py
      - src/uqdet/stages/frames.py
      - src/uqdet/stages/prepare.py
      - src/uqdet/stages/shared
    params:
      - data.source
      - data.classes
      - data.class_map
      - data.max_left_out
    outs:
      - data/prepared

  split:
    desc: Deal the frames to the splits
    cmd: python src/stage.py split
    deps:
      - data/prepared
      - src/stage.py
      - src/uqdet/core
      - src/uqdet/datasets
      - src/uqdet/images
      - src/uqdet/params/data.py
      - src/uqdet/params/section.py
      - src/uqdet/params/splits.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/split.py
    params:
      - splits
      - data.shifted.attribute
      - data.shifted.values
      - novelty.withheld
    outs:
      - data/splits
    plots:
      - metrics/data.csv:
          cache: false

  base:
    desc: Make the model that all variants start from
    cmd: python src/stage.py base
    deps:
      - data/raw/weights.json
      - data/splits/pretrain.parquet
      - data/splits/train.parquet
      - data/splits/val.parquet
      - src/stage.py
      - src/uqdet/core
      - src/uqdet/detector
      - src/uqdet/images
      - src/uqdet/params/base.py
      - src/uqdet/params/model.py
      - src/uqdet/params/runtime.py
      - src/uqdet/params/section.py
      - src/uqdet/params/studies.py
      - src/uqdet/params/train.py
      - src/uqdet/params/variants.py
      - src/uqdet/stages/base.py
      - src/uqdet/stages/fitting.py
      - src/uqdet/stages/frames.py
      - src/uqdet/stages/job.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/training_data.py
      - src/uqdet/training
    params:
      - data.source
      - model
      - base
    outs:
      - data/base

  train:
    foreach: ${variants}
    do:
      desc: Train one variant from the base
      cmd: python src/stage.py train ${key}
      deps:
        - data/base/model.safetensors
        - data/splits/train.parquet
        - data/splits/val.parquet
        - src/stage.py
        - src/uqdet/core
        - src/uqdet/detector
        - src/uqdet/images
        - src/uqdet/params/base.py
        - src/uqdet/params/model.py
        - src/uqdet/params/runtime.py
        - src/uqdet/params/section.py
        - src/uqdet/params/studies.py
        - src/uqdet/params/train.py
        - src/uqdet/params/variants.py
        - src/uqdet/stages/fitting.py
        - src/uqdet/stages/frames.py
        - src/uqdet/stages/job.py
        - src/uqdet/stages/shared
        - src/uqdet/stages/train.py
        - src/uqdet/stages/training_data.py
        - src/uqdet/training
      params:
        - data.source
        - variants.${key}
        - ${item.rate}
        - train
      outs:
        - data/models/${key}.safetensors
        - data/models/${key}.history.json

  infer:
    foreach: ${variants}
    do:
      desc: Cache one variant's predictions
      cmd: python src/stage.py infer ${key}
      deps:
        - data/models/${key}.safetensors
        - data/splits/val.parquet
        - data/splits/test.parquet
        - data/splits/shifted.parquet
        - src/stage.py
        - src/uqdet/core
        - src/uqdet/detector
        - src/uqdet/images
        - src/uqdet/inference
        - src/uqdet/params/inference.py
        - src/uqdet/params/model.py
        - src/uqdet/params/runtime.py
        - src/uqdet/params/section.py
        - src/uqdet/params/variants.py
        - src/uqdet/predictions/detections.py
        - src/uqdet/predictions/parquet.py
        - src/uqdet/stages/caching.py
        - src/uqdet/stages/frames.py
        - src/uqdet/stages/infer.py
        - src/uqdet/stages/job.py
        - src/uqdet/stages/shared
      params:
        - data.source
        - inference
        - epistemic.passes
      outs:
        - data/predictions/${key}

  study_base:
    foreach: ${studies}
    do:
      desc: Give a study a base that saw nothing it withholds
      cmd: python src/stage.py study_base ${key}
      deps:
        - data/raw/weights.json
        - data/base/model.safetensors
        - data/splits/pretrain.parquet
        - data/splits/train.parquet
        - data/splits/val.parquet
        - data/splits/known_train.parquet
        - data/splits/known_val.parquet
        - data/splits/novel.parquet
        - src/stage.py
        - src/uqdet/core
        - src/uqdet/detector
        - src/uqdet/images
        - src/uqdet/params/base.py
        - src/uqdet/params/model.py
        - src/uqdet/params/runtime.py
        - src/uqdet/params/section.py
        - src/uqdet/params/studies.py
        - src/uqdet/params/train.py
        - src/uqdet/params/variants.py
        - src/uqdet/stages/fitting.py
        - src/uqdet/stages/frames.py
        - src/uqdet/stages/job.py
        - src/uqdet/stages/shared
        - src/uqdet/stages/study_base.py
        - src/uqdet/stages/switches.py
        - src/uqdet/stages/training_data.py
        - src/uqdet/training
      params:
        - data.source
        - studies.${key}.switch
        - studies.${key}.fraction
        - ${item.switch}
        - novelty.withheld
        - model
        - base
      outs:
        - data/studies/${key}/base

  study_train:
    foreach: ${studies}
    do:
      desc: Train a study's model
      cmd: python src/stage.py study_train ${key}
      deps:
        - data/studies/${key}/base
        - data/splits/train.parquet
        - data/splits/val.parquet
        - data/splits/known_train.parquet
        - data/splits/known_val.parquet
        - data/splits/novel.parquet
        - src/stage.py
        - src/uqdet/core
        - src/uqdet/detector
        - src/uqdet/images
        - src/uqdet/params/base.py
        - src/uqdet/params/model.py
        - src/uqdet/params/runtime.py
        - src/uqdet/params/section.py
        - src/uqdet/params/studies.py
        - src/uqdet/params/train.py
        - src/uqdet/params/variants.py
        - src/uqdet/stages/fitting.py
        - src/uqdet/stages/frames.py
        - src/uqdet/stages/job.py
        - src/uqdet/stages/shared
        - src/uqdet/stages/study_train.py
        - src/uqdet/stages/switches.py
        - src/uqdet/stages/training_data.py
        - src/uqdet/training
      params:
        - data.source
        - studies.${key}
        - ${item.switch}
        - ${item.rate}
        - novelty.withheld
        - train
      outs:
        - data/studies/${key}/model

  study_infer:
    foreach: ${studies}
    do:
      desc: Cache a study's predictions, and for novelty its features
      cmd: python src/stage.py study_infer ${key}
      deps:
        - data/studies/${key}/model
        - data/splits
        - src/stage.py
        - src/uqdet/core
        - src/uqdet/detector
        - src/uqdet/images
        - src/uqdet/inference
        - src/uqdet/novelty/features.py
        - src/uqdet/params/features.py
        - src/uqdet/params/inference.py
        - src/uqdet/params/model.py
        - src/uqdet/params/runtime.py
        - src/uqdet/params/section.py
        - src/uqdet/params/studies.py
        - src/uqdet/params/variants.py
        - src/uqdet/predictions/detections.py
        - src/uqdet/predictions/parquet.py
        - src/uqdet/stages/caching.py
        - src/uqdet/stages/frames.py
        - src/uqdet/stages/job.py
        - src/uqdet/stages/shared
        - src/uqdet/stages/study_infer.py
        - src/uqdet/stages/switches.py
      params:
        - data.source
        - studies.${key}.switch
        - ${item.switch}
        - inference
        - features
      outs:
        - data/studies/${key}/predictions

  autoencoder:
    desc: Score novelty from the cached features
    cmd: python src/stage.py autoencoder
    deps:
      - data/studies
      - data/splits/known_val.parquet
      - data/splits/novel.parquet
      - src/stage.py
      - src/uqdet/core
      - src/uqdet/novelty/autoencoder.py
      - src/uqdet/novelty/mahalanobis.py
      - src/uqdet/params/autoencoder.py
      - src/uqdet/params/section.py
      - src/uqdet/params/studies.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions/detections.py
      - src/uqdet/predictions/parquet.py
      - src/uqdet/stages/autoencoder.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/switches.py
      - src/uqdet/training/schedule.py
    params:
      - studies
      - novelty.enabled
      - autoencoder
    outs:
      - data/novelty

  losses:
    desc: Gather the loss curves and the share of objects that no anchor covers
    cmd: python src/stage.py losses
    deps:
      - data/base
      - data/models
      - src/stage.py
      - src/uqdet/analysis/legend.py
      - src/uqdet/core
      - src/uqdet/params/section.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions/detections.py
      - src/uqdet/stages/losses.py
      - src/uqdet/stages/shared
    params:
      - variants
    plots:
      - plots/loss.csv:
          cache: false
          template: plots/templates/loss.json
          x: step
          y: loss
      - metrics/training.csv:
          cache: false

  accuracy:
    desc: Average precision by class and slice
    cmd: python src/stage.py accuracy
    deps:
      - data/splits
      - data/predictions
      - src/stage.py
      - src/uqdet/analysis
      - src/uqdet/core
      - src/uqdet/params/accuracy.py
      - src/uqdet/params/names.py
      - src/uqdet/params/section.py
      - src/uqdet/params/statistics.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions
      - src/uqdet/stages/accuracy.py
      - src/uqdet/stages/runs.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/tables.py
    params:
      - accuracy
      - variants
      - statistics
      - names
    plots:
      - metrics/accuracy.csv:
          cache: false
          template: plots/templates/intervals.json
          x: value
          y: variant
          title: Accuracy
      - plots/precision_recall.csv:
          cache: false
          template: plots/templates/lines.json
          x: recall
          y: precision
          x_label: recall
          y_label: precision, mean over classes
          title: Precision against recall

  calibration:
    desc: Calibration of the scores, and what variance adds to them
    cmd: python src/stage.py calibration
    deps:
      - data/splits
      - data/predictions
      - src/stage.py
      - src/uqdet/analysis
      - src/uqdet/core
      - src/uqdet/params/calibration.py
      - src/uqdet/params/names.py
      - src/uqdet/params/section.py
      - src/uqdet/params/statistics.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions
      - src/uqdet/repairs
      - src/uqdet/stages/calibration.py
      - src/uqdet/stages/runs.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/tables.py
    params:
      - calibration
      - variants
      - statistics
      - names
    plots:
      - metrics/calibration.csv:
          cache: false
          template: plots/templates/intervals.json
          x: value
          y: variant
          title: Calibration
      - plots/reliability.csv:
          cache: false
          template: plots/templates/diagonal.json
          x: score
          y: precision
          x_label: score
          y_label: precision
          title: Calibration
      - plots/score_variance.csv:
          cache: false
          template: plots/templates/lines.json
          x: score
          y: variance
          x_label: score
          y_label: mean dropout variance of the score
          title: Dropout variance against score
      - plots/risk_coverage.csv:
          cache: false
          template: plots/templates/lines.json
          x: coverage
          y: risk
          x_label: share of detections kept, most certain first
          y_label: share wrong
          title: Risk against coverage

  referral:
    desc: Refer the most uncertain detections to an oracle
    cmd: python src/stage.py referral
    deps:
      - data/splits
      - data/predictions
      - src/stage.py
      - src/uqdet/analysis
      - src/uqdet/core
      - src/uqdet/params/names.py
      - src/uqdet/params/referral.py
      - src/uqdet/params/section.py
      - src/uqdet/params/statistics.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions
      - src/uqdet/stages/referral.py
      - src/uqdet/stages/runs.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/tables.py
    params:
      - referral
      - variants
      - statistics
      - names
    plots:
      - metrics/referral.csv:
          cache: false
          template: plots/templates/intervals.json
          x: value
          y: variant
          title: Referral
      - plots/referral.csv:
          cache: false
          template: plots/templates/referral.json
          x: recall
          y: precision
          x_label: recall
          y_label: precision
          title: Decision referral, one point per step

  shift:
    desc: Compare the detections on test and shifted frames
    cmd: python src/stage.py shift
    deps:
      - data/splits
      - data/predictions
      - src/stage.py
      - src/uqdet/analysis
      - src/uqdet/core
      - src/uqdet/params/names.py
      - src/uqdet/params/section.py
      - src/uqdet/params/shift.py
      - src/uqdet/params/statistics.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions
      - src/uqdet/repairs
      - src/uqdet/stages/runs.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/shift.py
      - src/uqdet/stages/tables.py
    params:
      - shift
      - variants
      - statistics
      - names
    plots:
      - metrics/shift.csv:
          cache: false
          template: plots/templates/intervals.json
          x: value
          y: variant
          title: Shift
      - plots/shift.csv:
          cache: false
          template: plots/templates/splits.json
          x: value
          y: cumulative
          x_label: value of the row's quantity
          y_label: cumulative share of detections
          title: Shift

  regression:
    desc: Compare predicted box deviations with box errors
    cmd: python src/stage.py regression
    deps:
      - data/splits
      - data/predictions
      - src/stage.py
      - src/uqdet/analysis
      - src/uqdet/core
      - src/uqdet/params/names.py
      - src/uqdet/params/regression.py
      - src/uqdet/params/section.py
      - src/uqdet/params/statistics.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions
      - src/uqdet/repairs
      - src/uqdet/stages/regression.py
      - src/uqdet/stages/runs.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/tables.py
    params:
      - regression
      - variants
      - statistics
      - names
    plots:
      - metrics/regression.csv:
          cache: false
          template: plots/templates/intervals.json
          x: value
          y: variant
          title: Regression
      - plots/residuals.csv:
          cache: false
          template: plots/templates/residuals.json
          x: value
          y: density
          x_label: pixels (normalised, standard deviations)
          y_label: density
          title: Box residuals and predicted deviations
      - plots/interval_coverage.csv:
          cache: false
          template: plots/templates/diagonal.json
          x: level
          y: coverage
          x_label: level of the central interval
          y_label: share of sides covered
          title: Coverage of box intervals

  repairs:
    desc: Fit calibrators, conformal boxes and the shift alarm, and score them
    cmd: python src/stage.py repairs
    deps:
      - data/splits
      - data/predictions
      - src/stage.py
      - src/uqdet/analysis
      - src/uqdet/core
      - src/uqdet/params/calibration.py
      - src/uqdet/params/names.py
      - src/uqdet/params/regression.py
      - src/uqdet/params/repairs.py
      - src/uqdet/params/section.py
      - src/uqdet/params/shift.py
      - src/uqdet/params/statistics.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions
      - src/uqdet/repairs
      - src/uqdet/stages/repairs.py
      - src/uqdet/stages/runs.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/tables.py
    params:
      - repairs
      - calibration
      - regression
      - shift
      - variants
      - statistics
      - names
    outs:
      - data/calibration
    plots:
      - metrics/repairs.csv:
          cache: false
          template: plots/templates/intervals.json
          x: value
          y: variant
          title: Repairs
      - plots/reliability_repaired.csv:
          cache: false
          template: plots/templates/diagonal.json
          x: score
          y: precision
          x_label: calibrated score
          y_label: precision
          title: Calibration after repair
      - plots/alarm.csv:
          cache: false
          template: plots/templates/splits.json
          x: window
          y: fired
          x_label: frames in a window
          y_label: share of windows that fire
          title: Shift alarm

  novelty:
    desc: Tell withheld classes from a known one
    cmd: python src/stage.py novelty
    deps:
      - data/splits
      - data/novelty
      - src/stage.py
      - src/uqdet/analysis
      - src/uqdet/core
      - src/uqdet/params/names.py
      - src/uqdet/params/novelty.py
      - src/uqdet/params/section.py
      - src/uqdet/params/statistics.py
      - src/uqdet/params/studies.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions
      - src/uqdet/repairs
      - src/uqdet/stages/novelty.py
      - src/uqdet/stages/runs.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/tables.py
    params:
      - novelty
      - studies
      - statistics
      - names
    plots:
      - metrics/novelty.csv:
          cache: false
          template: plots/templates/intervals.json
          x: value
          y: variant
          title: Novelty
      - plots/novelty.csv:
          cache: false
          template: plots/templates/novelty.json
          x: score
          y: value
          x_label: score of the known class
          y_label: value of the row's measure
          title: Known and novel objects

  epistemic:
    desc: Aleatoric against epistemic uncertainty
    cmd: python src/stage.py epistemic
    deps:
      - data/splits
      - data/predictions
      - data/studies
      - src/stage.py
      - src/uqdet/analysis
      - src/uqdet/core
      - src/uqdet/params/calibration.py
      - src/uqdet/params/epistemic.py
      - src/uqdet/params/names.py
      - src/uqdet/params/section.py
      - src/uqdet/params/statistics.py
      - src/uqdet/params/studies.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions
      - src/uqdet/repairs
      - src/uqdet/stages/epistemic.py
      - src/uqdet/stages/runs.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/tables.py
    params:
      - epistemic
      - calibration
      - studies
      - variants
      - statistics
      - names
    plots:
      - metrics/epistemic.csv:
          cache: false
          template: plots/templates/intervals.json
          x: value
          y: variant
          title: Epistemic
      - plots/passes.csv:
          cache: false
          template: plots/templates/lines.json
          x: passes
          y: value
          x_label: passes (0 is one pass with dropout off)
          y_label: value of the row's metric
          title: Accuracy and calibration against passes
      - plots/fractions.csv:
          cache: false
          template: plots/templates/splits.json
          x: fraction
          y: value
          x_label: share of the training frames
          y_label: value of the row's metric
          title: Uncertainty against training data
      - plots/sparsification.csv:
          cache: false
          template: plots/templates/lines.json
          x: removed
          y: error
          x_label: share removed, most uncertain first
          y_label: error of the rest
          title: Sparsification

  summary:
    desc: One row of metrics per variant
    cmd: python src/stage.py summary
    deps:
      - metrics/accuracy.csv
      - metrics/calibration.csv
      - metrics/referral.csv
      - metrics/shift.csv
      - metrics/regression.csv
      - src/stage.py
      - src/uqdet/analysis
      - src/uqdet/core
      - src/uqdet/params/names.py
      - src/uqdet/params/section.py
      - src/uqdet/params/statistics.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions
      - src/uqdet/stages/shared
      - src/uqdet/stages/summary.py
      - src/uqdet/stages/tables.py
    params:
      - variants
      - statistics
    metrics:
      - metrics/summary:
          cache: false

  claims:
    desc: Test the papers' claims
    cmd: python src/stage.py claims
    deps:
      - data/predictions
      - metrics/accuracy.csv
      - metrics/calibration.csv
      - metrics/referral.csv
      - metrics/shift.csv
      - metrics/regression.csv
      - metrics/novelty.csv
      - metrics/epistemic.csv
      - src/stage.py
      - src/uqdet/analysis
      - src/uqdet/core
      - src/uqdet/params/names.py
      - src/uqdet/params/section.py
      - src/uqdet/params/statistics.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions
      - src/uqdet/stages/claims.py
      - src/uqdet/stages/runs.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/tables.py
    params:
      - variants
      - statistics
    plots:
      - metrics/claims.csv:
          cache: false
          template: plots/templates/claims.json
          x: value
          y: variant
          title: Claims

  report:
    desc: One page with the claims, the advice, every figure and a gallery
    cmd: python src/stage.py report
    deps:
      - data/raw
      - data/splits
      - data/predictions
      - metrics/data.csv
      - metrics/training.csv
      - metrics/accuracy.csv
      - metrics/calibration.csv
      - metrics/referral.csv
      - metrics/shift.csv
      - metrics/regression.csv
      - metrics/repairs.csv
      - metrics/novelty.csv
      - metrics/epistemic.csv
      - metrics/claims.csv
      - plots/precision_recall.csv
      - plots/reliability.csv
      - plots/score_variance.csv
      - plots/risk_coverage.csv
      - plots/referral.csv
      - plots/shift.csv
      - plots/residuals.csv
      - plots/interval_coverage.csv
      - plots/reliability_repaired.csv
      - plots/alarm.csv
      - plots/novelty.csv
      - plots/passes.csv
      - plots/sparsification.csv
      - src/stage.py
      - src/uqdet/analysis
      - src/uqdet/core
      - src/uqdet/images
      - src/uqdet/params/autoencoder.py
      - src/uqdet/params/names.py
      - src/uqdet/params/novelty.py
      - src/uqdet/params/repairs.py
      - src/uqdet/params/report.py
      - src/uqdet/params/section.py
      - src/uqdet/params/statistics.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions/detections.py
      - src/uqdet/predictions/parquet.py
      - src/uqdet/repairs
      - src/uqdet/report
      - src/uqdet/stages/frames.py
      - src/uqdet/stages/report.py
      - src/uqdet/stages/runs.py
      - src/uqdet/stages/shared
      - src/uqdet/stages/tables.py
    params:
      - report
      - variants
      - statistics
      - names
      - repairs
      - autoencoder
      - inference.method
      - data.source
    outs:
      - report
