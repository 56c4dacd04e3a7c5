"""The one error that marks bad input. Any other exception is a fault of the program."""


class InputError(ValueError):
    """A file, a table or a parameter cannot be used. The message says why, and what to do."""
