"""`sweep` runs a drill again for each call that the agent made, and each way that the call can fail."""
