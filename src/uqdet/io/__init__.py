"""Reading and writing labels, results and images, in the formats of other tools too."""
