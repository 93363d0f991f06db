"""This package turns a service into the text of a Python module."""
