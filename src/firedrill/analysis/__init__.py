"""The analyses run a drill again and again: sweep, audit and replay."""
