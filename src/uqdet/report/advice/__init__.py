"""The answer at the top of the page: whether the score can be trusted, and which estimate to use for what."""
