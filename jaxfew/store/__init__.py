"""A fitted model to one file and back. Loading runs no code from the file."""

from jaxfew.store.files import FORMAT_VERSION, editing, load, save

__all__ = ["FORMAT_VERSION", "editing", "load", "save"]
