"""Corrected copies of label files, in their own format."""
