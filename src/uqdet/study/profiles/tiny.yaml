# For tests: every stage runs, and nothing worth reading is learned.
# The high focal_alpha raises the scores, without which so small a model may detect nothing.
data: {source: synthetic}
synthetic: {width: 96, height: 64, pretrain: 20, train: 16, val: 28, night: 12} # an interval takes ten frames
model: {depth: 10, width: 8, pyramid_channels: 8, smallest_anchor: 10, anchor_scales: 1, shorter_side: 64, longer_side: 96}
base: {weights: scratch, split: pretrain, steps: 40, batch: 4, learning_rate: 1.0e-2, check_every: 20, batch_norm: trained, best_anchor: true, focal_alpha: 0.75}
train: {steps: 6, learning_rate: 1.0e-3, check_every: 3, best_anchor: true, focal_alpha: 0.75}
inference:
  method: sparse
  passes: 3
  max_detections: 20
  audit_frames: 1
  moments_frames: 2
  scores: corrected
  box_prior: fitted
autoencoder: {steps: 10, check_every: 5, hidden: 8, code: 4, models: {mse: {loss: mse, activation: relu, min_score: 0.05}}}
epistemic: {passes: [1, 3]}
statistics: {resamples: 100}
shift: {permutations: 99}
report: {pictures: 1}
