"""Each package here is one built-in Tool, written on Firedrill's public API alone.

A build pins a Tool's own package. It imports the modules beside the packages from the installed Firedrill, so the
names that they export must stay for as long as such builds are to run.
"""
