"""From what the user passes to pairs, and from pairs to the moments of each fold."""
