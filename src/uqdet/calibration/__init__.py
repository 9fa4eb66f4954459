"""Calibrators, conformal boxes and the shift alarm."""
