"""This package takes an HTTP request to its handler, and the reply back."""
