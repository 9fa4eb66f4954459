# `uqdet profile tiny|laptop|paper KEY=VALUE...` rewrites this file. See docs/pixels.md in uqdet.
study: camvid # sets the task, and which figures of the papers are shown beside yours
data:
  source: files # files, or synthetic for generated images
  path: null # a URL, an archive or a folder, or a list of them
  other: null # images of another data set, given in the same way; they need no labels
  size: null # [height, width] at which images are stored and scored; null is that of the first image
  generated: 64 # training images, if the source is synthetic
labels:
  classes: [] # in the order of their ids; where there is a folder for each class, the folders name them
  first_id: 0 # the id of the first class
  void: [] # ids that count nowhere
  per_metre: 1000.0 # stored values in a metre: 1000 for millimetres, 1 for metres
  max_depth: 10.0 # metres; a pixel beyond it counts nowhere
  crop: null # [top, bottom, left, right] of the part that is scored, as shares of the image
splits:
  val: 0.08 # share of the training images, if the data has no such split
  test: 0.2 # likewise
  other: 100 # at most so many images of data.other
  seed: 0 # for all three
  sequences: auto # which images are one video: auto, none, folder or a pattern
  by_sequence: true # a split that is cut from the training images keeps each video whole
dropout:
  none: 0.0 # for the variants without dropout
  p: 0.2 # for all others
variants: # each has a rate, and may have aleatoric, sites, fraction, length, augment, seed and group
  baseline: {rate: dropout.none}
  aleatoric: {rate: dropout.none, aleatoric: true}
  epistemic: {rate: dropout.p}
  combined: {rate: dropout.p, aleatoric: true}
  half: {rate: dropout.p, aleatoric: true, fraction: 0.5}
  quarter: {rate: dropout.p, aleatoric: true, fraction: 0.25}
model:
  encoder: hf:facebook/dinov2-small # a DINOv2 on the hub or in a folder, or patches for none
  layers: [8, 12] # of the encoder, whose tokens the decoder reads
  input_size: [504, 672] # [height, width] that the encoder sees: multiples of its patches, 14 pixels
  width: 192 # channels of the decoder
  blocks: 2 # residual blocks of the decoder, each with dropout
  upsample: 4 # cells along each side of a patch; outputs are interpolated from the cells
  detail: 32 # channels of each cell
  channels: [20, 50] # of LeNet's two convolutions
  units: 500 # of its inner-product layer
train:
  encoder: frozen # frozen, whose tokens are computed once and kept in .scratch/, or trained
  steps: 1500 # of a variant whose length is 1
  batch: 48 # images a step, over all processes
  crop: 6 # side of the random window that a step learns from, in patches; null is the whole image
  shift: 0 # pixels by which an image is moved at random
  flip: false # mirror half of the images, which doubles a frozen encoder's work
  optimizer: adamw # adam or adamw
  learning_rate: 0.002 # at its peak
  backbone_factor: 0.01 # a trained encoder's rate, as a share of that
  weight_decay: 0.05 # decoupled from the gradient under adamw
  clip_norm: 1.0 # of the gradient; null does not clip
  schedule: one_cycle # one_cycle, or plateau, which halves the rate and stops by the validation loss
  check_every: 300 # steps between validations
  check_frames: 24 # validation images for each; null is all
  logit_samples: 4 # draws of an aleatoric model's logits
  precision: mixed # float32, bfloat16, or mixed, which is float16 on CUDA alone
inference:
  passes: 20 # of a model with dropout
  seed: 0 # of the masks
  pictures: 6 # test images whose maps are kept for the report
statistics:
  resamples: 1000 # for each interval; 0 leaves the intervals out
  level: 0.95 # of the intervals
  seed: 0 # of the resamples
  baseline: baseline # the variant that differences are taken from
runtime: # not tracked: changing it reruns nothing
  device: auto # auto (CUDA, or else the CPU), cpu, mps, cuda or cuda:N
  workers: 2 # threads that load images; on a CPU, at most the cores that the network leaves free
  memory_gb: 4.0 # for a frozen encoder's tokens; the rest are read from the disk
  cache_gb: 20.0 # on disk, for those tokens
  checkpoint_seconds: 60.0 # between training checkpoints
  processes: 1 # on each machine; above 1, training and inference run under torchrun
  machines: 1 # each runs dvc repro on the same commit
  machine_rank: 0 # this machine's number, from 0
  address: null # HOST:PORT of machine 0, where there are several
