"""Running a trained model on images of one's own, outside the pipeline."""
