"""Detections matched to their labels: what every analysis starts from."""
