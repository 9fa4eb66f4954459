"""The detector protocol, what all architectures share, and one folder for each architecture."""
