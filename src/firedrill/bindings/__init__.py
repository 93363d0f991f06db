"""The bindings translate between an agent's protocol and a call on the world. Callbacks go the other way."""
