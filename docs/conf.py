"""Sphinx builds the manual from these pages and the installed package's docstrings."""

project = "cann_ops"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "undoc-members": True}
