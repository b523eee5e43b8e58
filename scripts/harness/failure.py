"""The one kind of error that the scripts report without a traceback."""


class Failure(Exception):
    """A check did not hold, or a program that it needs failed."""
