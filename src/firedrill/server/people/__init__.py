"""This package decides who is calling, and what they may do."""
