"""From many candidate boxes to one detection per object, on arrays."""
