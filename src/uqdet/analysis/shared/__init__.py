"""What the analyses are built from."""
