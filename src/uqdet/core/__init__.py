"""Errors, atomic writes, params, seeds and boxes: what all other parts build on."""
