"""Certificates for a fitted classifier, and abstaining where none holds."""
