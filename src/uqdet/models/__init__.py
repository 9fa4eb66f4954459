"""The detector protocol in `shared`, and one folder for each architecture."""
