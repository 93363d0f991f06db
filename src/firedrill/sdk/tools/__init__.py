"""Describe a Tool, and test that it does what its manifest says."""
