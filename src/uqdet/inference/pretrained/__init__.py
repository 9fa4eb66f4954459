"""What inference adds for a pretrained detector."""
