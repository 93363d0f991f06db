"""Files, logs, screenshots and recordings that the harness supplies during an attempt."""
