"""A study: making it, setting its params, and its stages."""
