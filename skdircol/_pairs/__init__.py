"""Paired views: their moments, PCA++ and PCA+."""
