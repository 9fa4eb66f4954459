"""The stages of dvc.yaml: params and paths in, a call, files out."""
