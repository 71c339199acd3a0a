"""From counts of misses to limits that hold with a stated confidence."""
