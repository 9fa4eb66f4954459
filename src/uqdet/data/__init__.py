"""Fetching, reading and splitting labelled data."""
