"""Files as people save them, and frames, into arrays."""

from jaxfew.readers.files import read_blocks, read_table
from jaxfew.readers.frames import read_frame
from jaxfew.readers.images import find_images, read_image
from jaxfew.readers.table import Table
from jaxfew.readers.weights import read_weights

__all__ = [
    "Table",
    "find_images",
    "read_blocks",
    "read_frame",
    "read_image",
    "read_table",
    "read_weights",
]
