"""Pure functions from moments to bounds and components."""
