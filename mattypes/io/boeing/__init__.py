"""The Rutherford-Boeing format, and the Harwell-Boeing format that it extends.

`scipy.io.hb_read` is not used. It refuses symmetric, rectangular, complex and pattern matrices,
right-hand sides, and D and P formats, which together are most files of the collections.
"""

from .header import is_boeing
from .reading import has_rhs, read_matrix, read_rhs

__all__ = ["has_rhs", "is_boeing", "read_matrix", "read_rhs"]
