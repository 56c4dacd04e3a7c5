"""Files as people save them, into arrays."""

from jaxfew.readers.files import read_table
from jaxfew.readers.table import Table

__all__ = ["Table", "read_table"]
