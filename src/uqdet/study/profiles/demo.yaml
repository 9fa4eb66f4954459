# Synthetic scenes and a small network trained from scratch: no download, no GPU.
data: {source: synthetic}
shifts:
  fog: {corruption: fog, variants: [nodrop, gauss, combined]}
model: {depth: 10, width: 16, pyramid_channels: 32, smallest_anchor: 18, anchor_scales: 2, shorter_side: 80, longer_side: 192}
base:
  weights: scratch
  split: pretrain
  steps: 800
  batch: 8
  optimizer: adamw
  learning_rate: 3.0e-3
  weight_decay: 1.0e-2
  clip_norm: 5.0
  schedule: one_cycle
  check_every: 400
  batch_norm: trained
  best_anchor: true
train:
  steps: 100
  batch: 8
  optimizer: adamw
  learning_rate: 1.5e-3
  backbone_factor: 0.5
  weight_decay: 1.0e-2
  clip_norm: 5.0
  schedule: one_cycle
  check_every: 50
  check_frames: 32
  frozen_stages: 1
  best_anchor: true
inference:
  method: sparse
  max_detections: 1000
  frames: {shifted: null}
  audit_frames: 2
  moments_frames: 4
  scores: corrected
  box_prior: fitted
features: {known_train: null, known_val: null, known_test: null, novel: 300}
autoencoder: {steps: 1500, batch: 32, learning_rate: 1.0e-3, check_every: 250, hidden: 48, code: 16}
