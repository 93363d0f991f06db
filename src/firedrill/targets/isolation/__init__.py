"""`isolate: true` runs a command with no network but ours, and nothing to write to but its own folders."""
