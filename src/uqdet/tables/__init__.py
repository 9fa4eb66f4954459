"""Labels and Detections, and their files."""
