"""The networks, their losses and their Monte Carlo passes."""
