"""A command is the runs that one `firedrill run` made. These modules keep their results, and read them back.

A run that ends is only marked as uncounted. Its drill's result is worked out again before anything reads it, so
sealing stays cheap and a page never has to read runs.
"""
