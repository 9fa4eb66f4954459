"""A queue of likely label errors and mistakes, or of frames to label."""
