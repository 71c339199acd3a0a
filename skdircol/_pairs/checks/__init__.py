"""What would mislead a fit: outliers, dependent samples, and views in unlike units."""
