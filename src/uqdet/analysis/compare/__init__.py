"""Paired differences between revisions: scoring two alike, and judging what changed."""
