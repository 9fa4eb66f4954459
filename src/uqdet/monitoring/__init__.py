"""Watching a deployed detector: the shift alarm."""
