# A stage's deps hold all the code it imports, and its params all the keys it may read.
stages:
  download:
    desc: Validate params.yaml, fetch the data and the encoder, and list the files
    cmd: python src/stage.py download
    always_changed: true
    outs: [data/raw]

  prepare:
    desc: Check every image and target, and store the splits
    cmd: python src/stage.py prepare
    deps: [data/raw/files.parquet, src/uqdet]
    params: [study, data.source, data.size, data.generated, labels, splits]
    outs: [data/prepared]

  train:
    foreach: ${variants}
    do:
      desc: Train one variant
      cmd: python src/stage.py train ${key}
      deps: [data/prepared/train, data/prepared/val, data/raw/encoder.json, src/uqdet]
      params: [study, "variants.${key}", "${item.rate}", model, train]
      outs: ["data/models/${key}.safetensors", "data/histories/${key}.json"]

  infer:
    foreach: ${variants}
    do:
      desc: Store one variant's sums for each image
      cmd: python src/stage.py infer ${key}
      deps: ["data/models/${key}.safetensors", data/prepared, src/uqdet]
      params: [inference]
      outs: ["data/predictions/${key}"]

  analyse:
    desc: Metrics with intervals, and the verdicts on the paper's claims
    cmd: python src/stage.py analyse
    deps: [data/predictions, data/histories, data/prepared/test, src/uqdet]
    params: [study, variants, dropout, statistics]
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
    cmd: python src/stage.py report
    deps: [data/predictions, data/prepared, metrics, plots, src/uqdet]
    params: [study, variants, dropout, model, train, inference, statistics]
    outs: [report]
