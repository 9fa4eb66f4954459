"""The check that results fit their labels: which images, boxes and classes they mean."""
