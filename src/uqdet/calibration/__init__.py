"""The Calibrator. Loading one, and calling it on a frame, imports no pandas, SciPy or torch."""
