"""Watching a deployed detector: the shift alarm, and the audit."""
