"""Seeded street scenes in BDD100K's own format."""
