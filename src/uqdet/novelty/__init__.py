"""Novelty scores from a frozen detector's features."""
