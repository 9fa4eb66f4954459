"""The stages that cache predictions."""
