"""From counts of misses to bounds that hold with a stated confidence."""
