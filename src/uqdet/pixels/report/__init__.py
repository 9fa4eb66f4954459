"""The tables, figures and pictures of the report."""
