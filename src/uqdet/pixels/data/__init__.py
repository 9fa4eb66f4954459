"""From data sets as they are published to arrays of images and targets."""
