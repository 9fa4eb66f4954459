# Synthetic scenes and a small network trained from scratch: no download, no GPU.
data: {source: synthetic}
shifts:
  fog: {corruption: fog, frames: 50, variants: [nodrop, gauss]}
# A few near objects in a small frame are quick to learn. With so few training frames, a variant soon has nothing left to learn.
synthetic: {width: 128, height: 64, train: 160, val: 140, night: 60, objects: [3, 6], distance: [5, 9.5], max_overlap: 0.4, label_noise: 0.04}
model: {depth: 10, width: 16, pyramid_channels: 32, subnet_layers: 2, smallest_anchor: 20, anchor_scales: 2, shorter_side: 64, longer_side: 128}
base:
  weights: scratch
  split: pretrain
  steps: 1200
  batch: 8
  optimizer: adamw
  learning_rate: 5.0e-3
  weight_decay: 1.0e-2
  clip_norm: 5.0
  schedule: one_cycle
  check_every: 150
  batch_norm: trained
  best_anchor: true
train: # until the validation loss has not fallen for three epochs
  steps: 480
  batch: 8
  optimizer: adamw
  learning_rate: 2.0e-3
  weight_decay: 1.0e-2
  clip_norm: 5.0
  schedule: plateau
  check_every: 20
  halve_after: 1
  frozen_stages: 2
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
