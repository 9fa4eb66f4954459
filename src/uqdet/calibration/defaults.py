"""Defaults that the `Calibrator`, its command and params.yaml share. It imports nothing, so that `--help` is fast."""

MIN_PER_CLASS = 50
MIN_STD = 0.01
