"""Compare two attempts: their inputs, replies, calls, rows and checks."""
