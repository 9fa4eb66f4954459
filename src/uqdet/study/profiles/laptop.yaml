# A BDD100K subset at half size, on a CPU. The ResNet-50 of DETR learned from COCO; it stays frozen, and so is cached.
data: {source: files}
splits: {max_train_frames: 1300}
model:
  pyramid_channels: 64
  subnet_layers: 2
  smallest_anchor: 16
  anchor_scales: 2
  shorter_side: 360
  longer_side: 640
base:
  weights: hf:facebook/detr-resnet-50
  steps: 2600
  optimizer: adamw
  learning_rate: 2.0e-3
  weight_decay: 1.0e-4
  clip_norm: 5.0
  schedule: one_cycle
  check_every: 650
  check_frames: 50
  frozen_stages: 5
  flip: false # a mirrored frame would need its own place in the cache
  positive_iou: 0.4 # half of the objects are under 18 pixels, and few anchors fit those better
  negative_iou: 0.3
  best_anchor: true
train:
  steps: 200
  optimizer: adamw
  learning_rate: 6.0e-4
  weight_decay: 1.0e-4
  clip_norm: 5.0
  schedule: one_cycle
  check_every: 100
  check_frames: 25
  frozen_stages: 5
  flip: false
  positive_iou: 0.4
  negative_iou: 0.3
  best_anchor: true
inference:
  method: sparse
  passes: 10
  max_detections: 3000
  frames: {val: 100, test: 200, shifted: 100}
  scores: corrected
  box_prior: fitted
features: {known_train: 300, known_val: 100, known_test: 100, novel: 300}
novelty: {enabled: false}
epistemic: {fractions: false}
