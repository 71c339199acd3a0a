"""Records of moments that merge, and the blocked passes that fill them."""
