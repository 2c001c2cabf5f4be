"""Names for the array types that every layer passes around, and one setting of how they are allocated."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

# glibc gives freed memory back to the system until it has seen one large block freed (mallopt(3), M_MMAP_THRESHOLD).
# Until then each column-sized temporary is paged in afresh, which doubles the time of margins. This is never touched.
np.empty(16 << 20, np.uint8)
