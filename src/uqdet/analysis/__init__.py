"""One module per question, as pure functions: no files, no plots."""
