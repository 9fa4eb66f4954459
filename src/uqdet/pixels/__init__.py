"""Segmentation, depth and classification: a prediction for each pixel. A class per image is one pixel."""
