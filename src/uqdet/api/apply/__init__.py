"""A calibration on new results, which need no labels."""
