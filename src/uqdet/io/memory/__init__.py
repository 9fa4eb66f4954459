"""Labels and predictions as a validation loop holds them."""
