"""What all estimators share: entry points, setting fitted attributes, and the stored format."""
