"""Uncertainty estimation for object detection."""
