"""Each module here is the command of its name, and defines `command`, whose help says what it does.

A package is a group of such modules.
"""
