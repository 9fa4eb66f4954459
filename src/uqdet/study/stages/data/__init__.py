"""The stages from raw files to splits."""
