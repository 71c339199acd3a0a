"""Several tags a row: reading them, and the classifier that learns them."""
