"""Making a new, self-contained study."""
