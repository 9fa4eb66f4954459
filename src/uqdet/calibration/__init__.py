"""Calibrated scores, box intervals and thresholds."""
