"""From a data set as it is published to the splits of a study."""
