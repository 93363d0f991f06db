"""`audit` tests a drill's checks with agents that are wrong on purpose."""
