"""What every architecture uses. An edit here retrains every model."""
