"""From the moments of classes to bounds on the error of nearest centroid."""
