"""Inference with a pretrained detector of transformers."""
