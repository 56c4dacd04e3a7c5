"""A fitted model to one file and back. Loading runs no code from the file."""

from jaxfew.store.compiled_code import keep_compiled_code
from jaxfew.store.files import editing, load, save, undo
from jaxfew.store.migrations import FORMAT_VERSION
from jaxfew.store.onnx_file import export

__all__ = ["FORMAT_VERSION", "editing", "export", "keep_compiled_code", "load", "save", "undo"]
