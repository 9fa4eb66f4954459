"""From labelled results to a calibration file."""
