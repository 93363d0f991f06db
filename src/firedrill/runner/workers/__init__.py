"""Running attempts in supervised worker processes, so that no agent shares a process with the exit code."""
