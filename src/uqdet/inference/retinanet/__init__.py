"""RetinaNet's faster methods: sparse sampling and moments."""
