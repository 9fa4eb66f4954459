"""What `uqdet compare` prints and draws."""
