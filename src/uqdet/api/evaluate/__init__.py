"""Every analysis on any detector's predictions, outside a pipeline."""
