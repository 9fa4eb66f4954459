"""Defaults that the Python API, the commands and params.yaml share. It imports nothing, so that `--help` is fast."""

MIN_PER_CLASS = 50
MIN_STD = 0.01
BOX_PRIOR = 0.08
"""The share of a box's size that the spread of few passes is shrunk toward, where no labels can fit it."""
