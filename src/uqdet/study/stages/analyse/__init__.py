"""The stages that read the cached predictions. None loads a detector."""
