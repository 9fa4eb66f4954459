"""Boxes, labels, errors and files. Every stage depends on this folder, so it stays small."""
