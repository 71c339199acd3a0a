"""Pure formulas: from moments to bounds, and from counts to confidence limits."""
