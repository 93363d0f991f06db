"""The inspector is a local web page for looking at a world, running its drills and studying their results."""
