"""The one error that users are meant to read."""


class LittermapError(Exception):
    """A fault in the input. The message names the file, the cause and the remedy."""
