"""Sphinx settings. The site builds offline."""

import warnings

import skdircol

project = "skdircol"
copyright = "the skdircol developers"
release = skdircol.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates", "examples"]
default_role = "py:obj"

autodoc_typehints = "none"
numpydoc_show_class_members = False

# An example that draws a warning fails, and so stops the build.
warnings.filterwarnings("error", category=UserWarning)
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "skdircol"
html_show_sourcelink = False
