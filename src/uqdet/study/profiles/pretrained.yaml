# DETR with its published COCO weights, on a BDD100K subset, on a CPU.
data: {source: files}
splits: {max_train_frames: 320}
model: {architecture: pretrained, shorter_side: 600, longer_side: 1333}
base:
  weights: hf:facebook/detr-resnet-50
  tune: decoder
  steps: 0
  batch: 4
  optimizer: adamw
  learning_rate: 1.0e-3
  backbone_factor: 0.05
  weight_decay: 1.0e-4
  clip_norm: 1.0
  schedule: one_cycle
  check_every: 200
  flip: false
train:
  steps: 240
  batch: 8
  optimizer: adamw
  learning_rate: 3.0e-3
  weight_decay: 1.0e-2
  schedule: one_cycle
  check_every: 80
  check_frames: 40
  flip: false
inference:
  passes: 10
  max_detections: 1000
  frames: {val: 100, shifted: 200}
  scores: corrected
  box_prior: fitted
features: {known_train: 300, known_val: 100, known_test: 100, novel: 300}
novelty: {enabled: false}
epistemic: {fractions: false}
