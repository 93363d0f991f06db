"""This is the team server. `client/`, `messages` and `archives` need only the core install, and the rest its extra."""
