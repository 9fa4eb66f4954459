"""The stages of a study of segmentation, depth or classification."""
