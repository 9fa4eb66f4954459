"""From sums per image to metrics with intervals, and to verdicts."""
