"""Shim for tools that need one; the metadata is in pyproject.toml."""

from setuptools import setup

setup()
