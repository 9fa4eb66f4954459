"""Reading frames from a folder or an archive."""
