"""The uqdet command."""
