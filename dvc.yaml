# A stage's deps hold all the code it imports, and its params all the keys it may read; tests hold both.
stages:
  synthetic:
    desc: Generate the street scenes, if they are the source
    cmd: python src/stage.py synthetic
    deps: [src/uqdet]
    params: [data.source, synthetic]
    outs: [data/synthetic]

  download:
    desc: Validate params.yaml, fetch the data and list its files
    cmd: python src/stage.py download
    always_changed: true
    deps: [data/synthetic, src/uqdet]
    outs:
      - data/raw: {persist: true}
      - data/architecture.json: {persist: true} # the hash of the code of model.architecture

  prepare:
    desc: Read the labels and validate every image
    cmd: python src/stage.py prepare
    deps: [data/raw, src/uqdet]
    params: [data.source, data.classes, data.class_map, data.max_left_out]
    outs: [data/prepared]

  split:
    desc: Split the frames into train, val, test and shifted
    cmd: python src/stage.py split
    deps: [data/prepared, src/uqdet]
    params: [splits, data.shifted.attribute, data.shifted.values, novelty.withheld]
    outs: [data/splits]
    plots:
      - metrics/data.csv: &intervals {cache: false, template: plots/templates/intervals.json, title: Size of the splits}

  base:
    desc: Make the model that all variants start from
    cmd: python src/stage.py base
    deps: [data/raw/weights.json, data/splits/pretrain.parquet, data/splits/train.parquet, data/splits/val.parquet, data/architecture.json, src/uqdet]
    params: [data.source, model, base]
    outs: [data/base]

  train:
    foreach: ${variants}
    do:
      desc: Train one variant from the base
      cmd: python src/stage.py train ${key}
      deps: [data/base/model.safetensors, data/splits/train.parquet, data/splits/val.parquet, data/raw/weights.json, data/splits/pretrain.parquet, data/architecture.json, src/uqdet]
      params: [data.source, "variants.${key}", "${item.rate}", train, model, base]
      outs: ["data/models/${key}.safetensors", "data/models/${key}.history.json"]

  infer:
    foreach: ${variants}
    do:
      desc: Cache one variant's predictions
      cmd: python src/stage.py infer ${key}
      deps: ["data/models/${key}.safetensors", data/splits/val.parquet, data/splits/test.parquet, data/splits/shifted.parquet, data/architecture.json, src/uqdet]
      params: [data.source, inference, epistemic.passes]
      outs: ["data/predictions/${key}"]

  derive:
    desc: Cache the predictions of the variants that are made of others
    cmd: python src/stage.py derive
    deps: [data/models, data/splits/val.parquet, data/splits/test.parquet, data/splits/shifted.parquet, data/architecture.json, src/uqdet]
    params: [data.source, variants, inference]
    outs:
      - data/derived: {persist: true} # a variant whose members did not change keeps its predictions

  study_base:
    foreach: ${studies}
    do:
      desc: Give a study a base that saw nothing it withholds
      cmd: python src/stage.py study_base ${key}
      deps: [data/raw/weights.json, data/base/model.safetensors, data/splits/pretrain.parquet, data/splits/train.parquet, data/splits/val.parquet, data/splits/known_train.parquet, data/splits/known_val.parquet, data/splits/novel.parquet, data/architecture.json, src/uqdet]
      params: [data.source, "studies.${key}.switch", "studies.${key}.fraction", "${item.switch}", novelty.withheld,
        model, base]
      outs: ["data/studies/${key}/base"]

  study_train:
    foreach: ${studies}
    do:
      desc: Train a study's model
      cmd: python src/stage.py study_train ${key}
      deps: ["data/studies/${key}/base", data/splits/train.parquet, data/splits/val.parquet, data/splits/known_train.parquet, data/splits/known_val.parquet, data/splits/novel.parquet, data/raw/weights.json, data/splits/pretrain.parquet, data/architecture.json, src/uqdet]
      params: [data.source, "studies.${key}", "${item.switch}", "${item.rate}", novelty.withheld, train, model, base]
      outs: ["data/studies/${key}/model"]

  study_infer:
    foreach: ${studies}
    do:
      desc: Cache a study's predictions, and for novelty its features
      cmd: python src/stage.py study_infer ${key}
      deps: ["data/studies/${key}/model", data/splits, data/architecture.json, src/uqdet]
      params: [data.source, "studies.${key}.switch", "${item.switch}", inference, features]
      outs: ["data/studies/${key}/predictions"]

  autoencoder:
    desc: Score novelty from the cached features
    cmd: python src/stage.py autoencoder
    deps: [data/studies, data/splits/known_val.parquet, data/splits/novel.parquet, src/uqdet]
    params: [studies, novelty.enabled, autoencoder]
    outs: [data/novelty]

  accuracy:
    desc: Average precision by class and slice
    cmd: python src/stage.py accuracy
    deps: &predictions_and_analyses [data/splits, data/predictions, data/derived, src/uqdet]
    params: [accuracy, variants, statistics, names]
    plots:
      - metrics/accuracy.csv: {<<: *intervals, title: Accuracy}
      - plots/precision_recall.csv: &lines {cache: false, template: plots/templates/lines.json,
          x: recall, y: precision, title: Precision against recall}

  calibration:
    desc: Calibration of the scores, and what variance adds to them
    cmd: python src/stage.py calibration
    deps: *predictions_and_analyses
    params: [calibration, variants, statistics, names]
    plots:
      - metrics/calibration.csv: {<<: *intervals, title: Calibration of the scores}
      - plots/reliability.csv: &diagonal {cache: false, template: plots/templates/diagonal.json,
          x: score, y: precision, title: Reliability of the scores}
      - plots/score_variance.csv: {<<: *lines, x: score, y: variance, title: Dropout variance against score}
      - plots/risk_coverage.csv: {<<: *lines, x: coverage, y: risk, title: Share wrong against share kept}

  referral:
    desc: Refer the most uncertain detections to a person
    cmd: python src/stage.py referral
    deps: *predictions_and_analyses
    params: [referral, variants, statistics, names]
    plots:
      - metrics/referral.csv: {<<: *intervals, title: Referral}
      - plots/referral.csv: {cache: false, template: plots/templates/referral.json}
      - plots/referral_corrected.csv: {cache: false, template: plots/templates/referral_corrected.json}

  shift:
    desc: Compare the detections on test and shifted frames
    cmd: python src/stage.py shift
    deps: *predictions_and_analyses
    params: [shift, variants, statistics, names]
    plots:
      - metrics/shift.csv: {<<: *intervals, title: Distance between test and shifted detections}
      - plots/shift.csv: &splits {cache: false, template: plots/templates/splits.json,
          x: value, y: cumulative, title: Distributions on test and shifted frames}

  regression:
    desc: Compare the boxes' predicted standard deviations with their errors
    cmd: python src/stage.py regression
    deps: *predictions_and_analyses
    params: [regression, variants, statistics, names]
    plots:
      - metrics/regression.csv: {<<: *intervals, title: Box uncertainty}
      - plots/residuals.csv: {cache: false, template: plots/templates/residuals.json}
      - plots/interval_coverage.csv: {<<: *diagonal, x: level, y: coverage, title: Coverage of the box intervals}

  literature:
    desc: LRP, LaECE0, PDQ and the NLL per box, as papers print them
    cmd: python src/stage.py literature
    deps: *predictions_and_analyses
    params: [regression, variants, statistics, names]
    plots:
      - metrics/literature.csv: {<<: *intervals, title: LRP and PDQ}

  repairs:
    desc: Fit calibrators, conformal boxes and the shift alarm, and score them
    cmd: python src/stage.py repairs
    deps: *predictions_and_analyses
    params: [repairs, calibration, regression, shift, variants, statistics, names]
    outs: [data/calibration]
    plots:
      - metrics/repairs.csv: {<<: *intervals, title: After calibration on the validation set}
      - plots/reliability_repaired.csv: {<<: *diagonal, title: Reliability of the calibrated scores}
      - plots/alarm.csv: {<<: *splits, x: window, y: fired, title: Shift alarms against frames in the window}

  novelty:
    desc: Tell withheld classes from a known one
    cmd: python src/stage.py novelty
    deps: [data/splits, data/novelty, src/uqdet]
    params: [novelty, studies, statistics, names]
    plots:
      - metrics/novelty.csv: {<<: *intervals, title: Novel classes}
      - plots/novelty.csv: {cache: false, template: plots/templates/novelty.json}

  epistemic:
    desc: Aleatoric against epistemic uncertainty
    cmd: python src/stage.py epistemic
    deps: [data/splits, data/predictions, data/derived, data/studies, src/uqdet]
    params: [epistemic, calibration, studies, variants, statistics, names]
    plots:
      - metrics/epistemic.csv: {<<: *intervals, title: Aleatoric and epistemic uncertainty}
      - plots/passes.csv: {<<: *lines, x: passes, y: value, title: Metrics against passes (0 is dropout off)}
      - plots/fractions.csv: {cache: false, template: plots/templates/fractions.json}
      - plots/sparsification.csv: {cache: false, template: plots/templates/sparsification.json}

  losses:
    desc: Gather the loss curves, and whether each was still falling
    cmd: python src/stage.py losses
    deps: [data/base, data/models, data/studies, src/uqdet]
    params: [variants, studies]
    plots:
      - plots/loss.csv: {cache: false, template: plots/templates/loss.json, x: step}
      - metrics/training.csv: {<<: *intervals, title: Training}

  summary:
    desc: One row of metrics per variant
    cmd: python src/stage.py summary
    deps: [metrics/accuracy.csv, metrics/calibration.csv, metrics/referral.csv, metrics/shift.csv, metrics/regression.csv, metrics/literature.csv, src/uqdet]
    params: [variants, statistics]
    metrics:
      - metrics/summary: {cache: false}

  claims:
    desc: Test the papers' claims
    cmd: python src/stage.py claims
    deps: [data/predictions, data/derived, metrics/accuracy.csv, metrics/calibration.csv, metrics/referral.csv, metrics/shift.csv, metrics/regression.csv, metrics/novelty.csv, metrics/epistemic.csv, metrics/training.csv, src/uqdet]
    params: [variants, studies, statistics]
    plots:
      - metrics/claims.csv: {cache: false, template: plots/templates/claims.json}

  report:
    desc: One page with the claims, the advice, every figure and a gallery
    cmd: python src/stage.py report
    deps: [data/raw, data/splits, data/predictions, data/derived, metrics, plots, src/uqdet]
    params: [report, variants, statistics, names, calibration, repairs, autoencoder, inference.method, data.source]
    outs: [report]
