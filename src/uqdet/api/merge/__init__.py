"""`uqdet merge`: several passes of any detector become one set of detections with a spread."""
