"""Detectors of the `transformers` library, with uncertainty added to their decoder and their outputs."""
