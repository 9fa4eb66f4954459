"""What a model reads of `train` and `base`."""
