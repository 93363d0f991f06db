"""The commands. `dispatch.py` lists which module has each, and imports only the one that is run."""
