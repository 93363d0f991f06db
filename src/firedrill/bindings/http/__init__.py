"""These bindings speak HTTP. `Site` answers requests with no I/O, and `Listener` puts one on a loopback port."""
