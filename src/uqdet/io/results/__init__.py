"""Other tools' results: one module per format, and the rules that all share."""
