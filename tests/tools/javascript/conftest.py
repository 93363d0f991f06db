from javascript import project  # noqa: F401
