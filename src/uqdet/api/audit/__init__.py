"""`audit`: drawing frames to label, and scoring a detector by their labels."""
