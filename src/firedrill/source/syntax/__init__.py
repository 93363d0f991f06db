"""Parses text into canonical JSON values, and finds where in the text a value stands."""
