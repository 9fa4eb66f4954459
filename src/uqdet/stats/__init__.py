"""Estimates, their intervals and tests. Nothing here knows about boxes."""
