"""One attempt at a drill, from its first step to its verdict, and the one loop that drives it."""
