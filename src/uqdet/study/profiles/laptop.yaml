# A BDD100K subset at half size, on a CPU.
data: {source: files}
splits: {max_train_frames: 1300}
model: {depth: 18, pyramid_channels: 64, smallest_anchor: 12, shorter_side: 360, longer_side: 640}
base:
  weights: hf:timm/resnet18.a1_in1k
  steps: 1300
  optimizer: adamw
  learning_rate: 1.0e-3
  backbone_factor: 0.2
  weight_decay: 1.0e-4
  clip_norm: 5.0
  schedule: one_cycle
  check_every: 650
  check_frames: 50
  frozen_stages: 2
  best_anchor: true
train:
  steps: 200
  optimizer: adamw
  learning_rate: 3.0e-4
  backbone_factor: 0.1
  weight_decay: 1.0e-4
  clip_norm: 5.0
  schedule: one_cycle
  check_every: 100
  check_frames: 25
  frozen_stages: 2
  best_anchor: true
inference:
  method: sparse
  passes: 10
  max_detections: 3000
  frames: {val: 100, shifted: 100}
  scores: corrected
  box_prior: fitted
features: {known_train: 300, known_val: 100, known_test: 100, novel: 300}
novelty: {enabled: false}
epistemic: {fractions: false}
