"""Learning from unlabelled rows: drawing them, spreading labels to them, and trusting them."""
