"""One schema per section of params.yaml. The defaults are the thesis's values."""
