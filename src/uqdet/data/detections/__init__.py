"""The Detections table and its files."""
