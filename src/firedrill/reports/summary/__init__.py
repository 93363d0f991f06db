"""Sum up many runs: the history of a reports folder, its index, and merging, cleaning and comparing commands."""
