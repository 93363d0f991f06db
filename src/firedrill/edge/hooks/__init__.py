"""Hooks that lead a Python agent's connections to the proxy, and leave all other code alone.

The agent's own interpreter loads this package too, so it imports only the standard library, runs on Python 3.8, and
patches each module only once the program has imported it.
"""
