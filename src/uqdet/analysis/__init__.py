"""One module for each question. An analysis takes matched detections and returns tables: no files, no plots."""
