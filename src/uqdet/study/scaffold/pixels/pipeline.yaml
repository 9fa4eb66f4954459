# A stage's file in data/code/ lists the code that it imports, and its params are all the keys that it may read.
vars:
  - stage: uqdet stage

stages:
  code:
    desc: List the code of each stage, and record the version of uqdet
    cmd: ${stage} code
    always_changed: true
    outs:
      - data/code: {persist: true}
      - uqdet-version.json: {persist: true, cache: false}

  download:
    desc: Validate params.yaml, fetch the data and the encoder, and list the files
    cmd: ${stage} download
    always_changed: true
    outs: [data/raw]

  prepare:
    desc: Check every image and target, and store the splits
    cmd: ${stage} prepare
    deps: [data/code/prepare, data/raw/files.parquet]
    params: [study, data.source, data.size, data.generated, labels, splits]
    outs: [data/prepared]

  train:
    foreach: ${variants}
    do:
      desc: Train one variant
      cmd: ${stage} train ${key}
      deps: [data/code/train, data/prepared/train, data/prepared/val, data/raw/encoder.json]
      params: [study, "variants.${key}", "${item.rate}", model, train]
      outs: ["data/models/${key}.safetensors", "data/histories/${key}.json"]

  infer:
    foreach: ${variants}
    do:
      desc: Store one variant's sums for each image
      cmd: ${stage} infer ${key}
      deps: [data/code/infer, "data/models/${key}.safetensors", data/prepared]
      params: [inference]
      outs: ["data/predictions/${key}"]

  analyse:
    desc: Metrics with intervals, and the verdicts on the paper's claims
    cmd: ${stage} analyse
    deps: [data/code/analyse, data/predictions, data/histories, data/prepared]
    params: [study, variants, dropout, splits, statistics]
    outs:
      - metrics/results.csv: {cache: false}
    metrics:
      - metrics/summary: {cache: false}
    plots:
      - metrics/claims.csv: {cache: false, template: plots/templates/claims.json}
      - plots/calibration.csv: &lines {cache: false, template: plots/templates/lines.json, title: Calibration,
          x: expected, y: observed}
      - plots/sparsification.csv: {<<: *lines, title: Error as the most uncertain are removed, x: removed, y: error}
      - plots/passes.csv: {<<: *lines, title: Error against passes (LeNet), x: passes, y: error}
      - plots/loss.csv: {cache: false, template: plots/templates/loss.json, x: step}

  report:
    desc: One page with the claims, every figure and pictures
    cmd: ${stage} report
    deps: [data/code/report, data/predictions, data/prepared, metrics, plots]
    params: [study, variants, dropout, model, train, inference, statistics]
    outs: [report]
