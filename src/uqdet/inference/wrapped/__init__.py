"""Detectors that only infer: those of torchvision and Ultralytics, ONNX files, and functions in a study."""
