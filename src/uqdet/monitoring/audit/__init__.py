"""Precision and recall on many unlabelled frames, from the labels of a few that were drawn at random."""
