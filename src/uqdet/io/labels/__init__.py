"""Reading labels: one module per format, and the rules that all share."""
