"""The one error that marks bad input. Any other exception is a fault of the program."""

import os


class InputError(ValueError):
    """A file, a table or a parameter cannot be used. The message says why, and what to do."""


class UnreadableError(InputError):
    """One file of many cannot be used. `jaxfew predict` says so in its row, and goes on."""

    def __init__(self, source: object, cause: str) -> None:
        name = source if isinstance(source, str | os.PathLike) else "an image"
        super().__init__(f"cannot read {name}: {cause}")
        self.cause = cause
