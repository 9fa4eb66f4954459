"""From a detector and an image to detections with uncertainty."""
