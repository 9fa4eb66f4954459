# A stage's file in data/code/ lists the code that it imports, and its params are all the keys that it may read.
# One in data/code/own/ lists your own files that it uses, such as those in methods/.
vars:
  - stage: python src/stage.py
  - analyses: {} # params.yaml adds to it, and need not have the key

stages:
  code:
    desc: List the code of each stage, and record the version of uqdet
    cmd: ${stage} code
    always_changed: true
    outs:
      - data/code: {persist: true}
      - uqdet-version.json: {persist: true, cache: false}

  synthetic:
    desc: Generate the street scenes, if they are the source
    cmd: ${stage} synthetic
    deps: [data/code/synthetic]
    params: [data.source, synthetic]
    outs: [data/synthetic]

  download:
    desc: Validate params.yaml, fetch the data and list its files
    cmd: ${stage} download
    always_changed: true
    deps: [data/synthetic]
    outs:
      - data/raw: {persist: true}
      - data/raw_shifts: {persist: true} # apart, so that a new shift does not prepare the main data again
      - data/trained_on: {persist: true} # stands for data/prepared, for just the variants that look names up in it

  prepare:
    desc: Read the labels and validate every image
    cmd: ${stage} prepare
    deps: [data/code/prepare, data/raw]
    params: [data.source, data.classes, data.class_map, data.max_left_out]
    outs: [data/prepared]

  split:
    desc: Split the frames into train, val, test and shifted
    cmd: ${stage} split
    deps: [data/code/split, data/prepared]
    params: [splits, data.shifted.attribute, data.shifted.values, novelty.withheld]
    outs: [data/splits]
    plots:
      - metrics/data.csv: &intervals {cache: false, template: plots/templates/intervals.json, title: Size of the splits}

  base:
    desc: Make the model that all variants start from
    cmd: ${stage} base
    deps: [data/code/train, data/raw/weights.json, data/splits/pretrain.parquet, data/splits/train.parquet,
      data/splits/val.parquet]
    params: [data.source, model, base]
    outs: [data/base]

  train:
    foreach: ${variants}
    do:
      desc: Train one variant from the base
      cmd: ${stage} train ${key}
      deps: [data/code/train, "data/code/own/train@${key}", data/base/model.safetensors, data/splits/train.parquet,
        data/splits/val.parquet,
        data/raw/weights.json, data/splits/pretrain.parquet] # these two, model and base: for own_base
      params: [data.source, "variants.${key}", "${item.rate}", train, model, base]
      outs: ["data/models/${key}.safetensors", "data/models/${key}.history.json"]

  infer:
    foreach: ${variants}
    do:
      desc: Cache one variant's predictions
      cmd: ${stage} infer ${key}
      deps: [data/code/infer, "data/code/own/infer@${key}", "data/models/${key}.safetensors", data/splits/val.parquet,
        data/splits/test.parquet, data/splits/shifted.parquet, "data/trained_on/${key}"]
      params: [data.source, inference, epistemic.passes]
      outs: ["data/predictions/${key}"]

  derive:
    desc: Cache the predictions of the variants that are made of others
    cmd: ${stage} derive
    deps: [data/code/derive, data/code/own/derive, data/models, data/splits/val.parquet, data/splits/test.parquet,
      data/splits/shifted.parquet, data/trained_on]
    params: [data.source, variants, inference]
    outs:
      - data/derived: {persist: true} # a variant whose members did not change keeps its predictions

  shifts:
    desc: Choose the frames of the named shifts, and cache the predictions on them
    cmd: ${stage} shifts
    # data/code/own/shifts tracks the section `shifts`, which params.yaml need not have
    deps: [data/code/shifts, data/code/own/shifts, data/raw_shifts, data/prepared, data/splits, data/models,
      data/predictions, data/derived, data/trained_on]
    params: [variants, inference, splits, data.source, data.classes, data.class_map, data.max_left_out,
      data.shifted.attribute, data.shifted.values]
    outs:
      - data/shifts: {persist: true} # a shift that did not change keeps its predictions

  results:
    desc: Read the variants that are another tool's results
    cmd: ${stage} results
    deps: [data/code/results, data/code/own/results, data/prepared, data/splits, data/shifts]
    params: [variants, data.class_map, inference]
    outs: [data/results]

  study_base:
    foreach: ${studies}
    do:
      desc: Give an ablation a base that saw nothing it withholds
      cmd: ${stage} study_base ${key}
      deps: [data/code/train, data/raw/weights.json, data/base/model.safetensors, data/splits/pretrain.parquet,
        data/splits/train.parquet, data/splits/val.parquet, data/splits/known_train.parquet,
        data/splits/known_val.parquet, data/splits/novel.parquet]
      params: [data.source, "studies.${key}.switch", "studies.${key}.fraction", "${item.switch}", novelty.withheld,
        model, base]
      outs: ["data/studies/${key}/base"]

  study_train:
    foreach: ${studies}
    do:
      desc: Train a model on less data, or without some classes
      cmd: ${stage} study_train ${key}
      deps: [data/code/train, "data/code/own/study_train@${key}", "data/studies/${key}/base",
        data/splits/train.parquet, data/splits/val.parquet, data/splits/known_train.parquet,
        data/splits/known_val.parquet, data/splits/novel.parquet, data/raw/weights.json, data/splits/pretrain.parquet]
      params: [data.source, "studies.${key}", "${item.switch}", "${item.rate}", novelty.withheld, train, model, base]
      outs: ["data/studies/${key}/model"]

  study_infer:
    foreach: ${studies}
    do:
      desc: Cache an ablation's predictions, and for novelty its features
      cmd: ${stage} study_infer ${key}
      deps: [data/code/infer, "data/code/own/study_infer@${key}", "data/studies/${key}/model", data/splits]
      params: [data.source, "studies.${key}.switch", "${item.switch}", inference, features]
      outs: ["data/studies/${key}/predictions"]

  autoencoder:
    desc: Score novelty from the cached features
    cmd: ${stage} autoencoder
    deps: [data/code/autoencoder, data/studies, data/splits/known_val.parquet, data/splits/novel.parquet]
    params: [studies, novelty.enabled, autoencoder]
    outs: [data/novelty]

  accuracy:
    desc: Average precision by class and slice
    cmd: ${stage} accuracy
    deps: [data/code/accuracy, data/splits, data/predictions, data/derived, data/results, data/shifts]
    params: [accuracy, variants, statistics, names]
    plots:
      - metrics/accuracy.csv: {<<: *intervals, title: Accuracy}
      - plots/precision_recall.csv: &lines {cache: false, template: plots/templates/lines.json,
          x: recall, y: precision, title: Precision against recall}

  calibration:
    desc: Calibration of the scores, and what variance adds to them
    cmd: ${stage} calibration
    deps: [data/code/calibration, data/code/own/scores, data/splits, data/predictions, data/derived, data/results,
      data/shifts]
    params: [calibration, variants, statistics, names]
    plots:
      - metrics/calibration.csv: {<<: *intervals, title: Calibration of the scores}
      - plots/reliability.csv: &diagonal {cache: false, template: plots/templates/diagonal.json,
          x: score, y: precision, title: Reliability of the scores}
      - plots/score_variance.csv: {<<: *lines, x: score, y: variance, title: Dropout variance against score}
      - plots/risk_coverage.csv: {<<: *lines, x: coverage, y: risk, title: Share wrong against share kept}

  referral:
    desc: Refer the most uncertain detections to a person
    cmd: ${stage} referral
    deps: [data/code/referral, data/code/own/scores, data/splits, data/predictions, data/derived, data/results,
      data/shifts]
    params: [referral, variants, statistics, names]
    plots:
      - metrics/referral.csv: {<<: *intervals, title: Referral}
      - plots/referral.csv: {cache: false, template: plots/templates/referral.json}
      - plots/referral_corrected.csv: {cache: false, template: plots/templates/referral_corrected.json}

  shift:
    desc: Compare the detections on test and shifted frames
    cmd: ${stage} shift
    deps: [data/code/shift, data/code/own/scores, data/splits, data/predictions, data/derived, data/results,
      data/shifts]
    params: [shift, variants, statistics, names]
    plots:
      - metrics/shift.csv: {<<: *intervals, title: Distance between test and shifted detections}
      - plots/shift.csv: &splits {cache: false, template: plots/templates/splits.json,
          x: value, y: cumulative, title: Distributions on test and shifted frames}

  regression:
    desc: Compare the boxes' predicted standard deviations with their errors
    cmd: ${stage} regression
    deps: [data/code/regression, data/splits, data/predictions, data/derived, data/results, data/shifts]
    params: [regression, variants, statistics, names]
    plots:
      - metrics/regression.csv: {<<: *intervals, title: Box uncertainty}
      - plots/residuals.csv: {cache: false, template: plots/templates/residuals.json}
      - plots/interval_coverage.csv: {<<: *diagonal, x: level, y: coverage, title: Coverage of the box intervals}

  literature:
    desc: LRP, LaECE0, PDQ and the NLL per box, as papers print them
    cmd: ${stage} literature
    deps: [data/code/literature, data/splits, data/predictions, data/derived, data/results, data/shifts]
    params: [regression, variants, statistics, names]
    plots:
      - metrics/literature.csv: {<<: *intervals, title: LRP and PDQ}

  repairs:
    desc: Fit calibrators, conformal boxes and the shift alarm, and score them
    cmd: ${stage} repairs
    deps: [data/code/repairs, data/splits, data/predictions, data/derived, data/results, data/shifts]
    params: [repairs, calibration, regression, shift, variants, statistics, names]
    outs: [data/calibration]
    plots:
      - metrics/repairs.csv: {<<: *intervals, title: After calibration on the validation set}
      - plots/reliability_repaired.csv: {<<: *diagonal, title: Reliability of the calibrated scores}
      - plots/thresholds.csv: {<<: *splits, x: threshold, y: value, title: Accuracy against the threshold}
      - plots/alarm.csv: {<<: *splits, x: window, y: fired, title: Shift alarms against frames in the window}

  severity:
    desc: Accuracy, calibration, coverage and the alarm against the severity of each corruption
    cmd: ${stage} severity
    deps: [data/code/severity, data/splits, data/predictions, data/derived, data/results, data/shifts]
    params: [repairs, calibration, regression, shift, variants, statistics, names]
    plots:
      - metrics/severity.csv: {cache: false, template: plots/templates/severity.json}

  novelty:
    desc: Tell withheld classes from a known one
    cmd: ${stage} novelty
    deps: [data/code/novelty, data/splits, data/novelty]
    params: [novelty, studies, statistics, names]
    plots:
      - metrics/novelty.csv: {<<: *intervals, title: Novel classes}
      - plots/novelty.csv: {cache: false, template: plots/templates/novelty.json}

  epistemic:
    desc: Aleatoric against epistemic uncertainty
    cmd: ${stage} epistemic
    deps: [data/code/epistemic, data/splits, data/predictions, data/derived, data/results, data/shifts, data/studies]
    params: [epistemic, calibration, studies, variants, statistics, names]
    plots:
      - metrics/epistemic.csv: {<<: *intervals, title: Aleatoric and epistemic uncertainty}
      - plots/passes.csv: {<<: *lines, x: passes, y: value, title: Metrics against passes (0 is dropout off)}
      - plots/fractions.csv: {cache: false, template: plots/templates/fractions.json}
      - plots/sparsification.csv: {cache: false, template: plots/templates/sparsification.json}

  own_analysis:
    foreach: ${analyses}
    do:
      desc: Run one of your analyses
      cmd: ${stage} own_analysis ${key}
      deps: [data/code/own_analysis, "data/code/own/own_analysis@${key}", data/splits, data/predictions, data/derived,
        data/results, data/shifts]
      params: [variants, statistics]
      metrics:
        - metrics/analyses/${key}: {cache: false}
      plots:
        - metrics/analyses/${key}.csv: {cache: false, template: plots/templates/analysis.json, title: "${key}"}

  losses:
    desc: Gather the loss curves, and whether each was still falling
    cmd: ${stage} losses
    deps: [data/code/losses, data/base, data/models, data/studies]
    params: [variants, studies]
    plots:
      - plots/loss.csv: {cache: false, template: plots/templates/loss.json, x: step}
      - metrics/training.csv: {<<: *intervals, title: Training}

  summary:
    desc: One row of metrics per variant
    cmd: ${stage} summary
    deps: [data/code/summary, data/code/own/scores, metrics/accuracy.csv, metrics/calibration.csv, metrics/referral.csv,
      metrics/shift.csv, metrics/regression.csv, metrics/literature.csv]
    params: [variants, statistics]
    metrics:
      - metrics/summary: {cache: false}

  claims:
    desc: Test the papers' claims
    cmd: ${stage} claims
    deps: [data/code/claims, data/predictions, data/derived, data/results, data/shifts, metrics/accuracy.csv,
      metrics/calibration.csv, metrics/referral.csv, metrics/shift.csv, metrics/regression.csv, metrics/novelty.csv,
      metrics/epistemic.csv, metrics/training.csv]
    params: [variants, studies, statistics]
    plots:
      - metrics/claims.csv: {cache: false, template: plots/templates/claims.json}

  report:
    desc: One page with the claims, the advice, every figure and a gallery
    cmd: ${stage} report
    deps: [data/code/report, data/code/own/scores, data/code/own/analyses, data/raw, data/splits, data/predictions,
      data/derived, data/results, data/shifts, metrics, plots]
    params: [report, variants, splits, statistics, names, calibration, regression, repairs, autoencoder,
      inference.method, inference.seed, data.source]
    outs: [report]
