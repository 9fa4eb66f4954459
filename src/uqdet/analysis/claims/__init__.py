"""The sources' claims, and the verdicts on them."""
