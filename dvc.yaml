# A stage's deps hold all the code it imports, and its params all the keys it may read; tests hold both.
stages:
  synthetic:
    desc: Generate the street scenes, if they are the source
    cmd: python src/stage.py synthetic
    deps:
      - src/uqdet/core
      - src/uqdet/datasets/synthetic
      - src/uqdet/params/synthetic.py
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
      - src/uqdet/core
      - src/uqdet/datasets
      - src/uqdet/images
      - src/uqdet/params/data.py
      - src/uqdet/stages/frames.py
      - src/uqdet/stages/prepare.py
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
      - src/uqdet/core
      - src/uqdet/datasets
      - src/uqdet/images
      - src/uqdet/params/data.py
      - src/uqdet/params/splits.py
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
      - data/splits/pretrain.parquet
      - data/splits/train.parquet
      - data/splits/val.parquet
      - src/uqdet/core
      - src/uqdet/detector
      - src/uqdet/images
      - src/uqdet/params/base.py
      - src/uqdet/params/model.py
      - src/uqdet/params/runtime.py
      - src/uqdet/params/studies.py
      - src/uqdet/params/train.py
      - src/uqdet/params/variants.py
      - src/uqdet/stages/base.py
      - src/uqdet/stages/fitting.py
      - src/uqdet/stages/frames.py
      - src/uqdet/stages/job.py
      - src/uqdet/stages/scratch.py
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
        - src/uqdet/core
        - src/uqdet/detector
        - src/uqdet/images
        - src/uqdet/params/base.py
        - src/uqdet/params/model.py
        - src/uqdet/params/runtime.py
        - src/uqdet/params/studies.py
        - src/uqdet/params/train.py
        - src/uqdet/params/variants.py
        - src/uqdet/stages/fitting.py
        - src/uqdet/stages/frames.py
        - src/uqdet/stages/job.py
        - src/uqdet/stages/scratch.py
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
        - src/uqdet/core
        - src/uqdet/detector
        - src/uqdet/images
        - src/uqdet/inference
        - src/uqdet/params/inference.py
        - src/uqdet/params/model.py
        - src/uqdet/params/runtime.py
        - src/uqdet/params/variants.py
        - src/uqdet/predictions/detections.py
        - src/uqdet/predictions/parquet.py
        - src/uqdet/stages/caching.py
        - src/uqdet/stages/frames.py
        - src/uqdet/stages/infer.py
        - src/uqdet/stages/job.py
        - src/uqdet/stages/scratch.py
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
        - data/base/model.safetensors
        - data/splits/pretrain.parquet
        - data/splits/train.parquet
        - data/splits/val.parquet
        - data/splits/known_train.parquet
        - data/splits/known_val.parquet
        - data/splits/novel.parquet
        - src/uqdet/core
        - src/uqdet/detector
        - src/uqdet/images
        - src/uqdet/params/base.py
        - src/uqdet/params/model.py
        - src/uqdet/params/runtime.py
        - src/uqdet/params/studies.py
        - src/uqdet/params/train.py
        - src/uqdet/params/variants.py
        - src/uqdet/stages/fitting.py
        - src/uqdet/stages/frames.py
        - src/uqdet/stages/job.py
        - src/uqdet/stages/scratch.py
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
        - src/uqdet/core
        - src/uqdet/detector
        - src/uqdet/images
        - src/uqdet/params/base.py
        - src/uqdet/params/model.py
        - src/uqdet/params/runtime.py
        - src/uqdet/params/studies.py
        - src/uqdet/params/train.py
        - src/uqdet/params/variants.py
        - src/uqdet/stages/fitting.py
        - src/uqdet/stages/frames.py
        - src/uqdet/stages/job.py
        - src/uqdet/stages/scratch.py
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
        - src/uqdet/core
        - src/uqdet/detector
        - src/uqdet/images
        - src/uqdet/inference
        - src/uqdet/novelty/features.py
        - src/uqdet/params/features.py
        - src/uqdet/params/inference.py
        - src/uqdet/params/model.py
        - src/uqdet/params/runtime.py
        - src/uqdet/params/studies.py
        - src/uqdet/params/variants.py
        - src/uqdet/predictions/detections.py
        - src/uqdet/predictions/parquet.py
        - src/uqdet/stages/caching.py
        - src/uqdet/stages/frames.py
        - src/uqdet/stages/job.py
        - src/uqdet/stages/scratch.py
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
      - src/uqdet/core
      - src/uqdet/detector
      - src/uqdet/novelty
      - src/uqdet/params/autoencoder.py
      - src/uqdet/params/model.py
      - src/uqdet/params/studies.py
      - src/uqdet/params/variants.py
      - src/uqdet/predictions/detections.py
      - src/uqdet/predictions/parquet.py
      - src/uqdet/stages/autoencoder.py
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
      - src/uqdet/core
      - src/uqdet/params/variants.py
      - src/uqdet/stages/losses.py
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
