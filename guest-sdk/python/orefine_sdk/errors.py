"""How a plugin says that it cannot go on. Any other exception counts as a crash."""


class Failure(Exception):
    """Trying again would not help. During a data call, the operator's `on_error` decides what happens."""


class TryLater(Exception):
    """A transient fault. The host pauses and repeats the call, and never skips its changes."""
