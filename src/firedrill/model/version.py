"""The version of this package."""

__version__ = "0.1.0"

# What a Tool manifest's `engine` range must admit.
ENGINE_VERSION = "0.1.0"
