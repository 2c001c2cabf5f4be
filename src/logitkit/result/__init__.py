"""What a formula fit returns. Importing this, and predicting, load neither the engine nor any heavy library.

`Model` is what scoring needs, and `Result` adds errors, statistics and notes. Every field of both is plain data,
except `Result.training` (see `inference.training`), which `Result.detached()` removes.
"""

from logitkit.result.model import Model
from logitkit.result.records import Description, Separated, Statistics
from logitkit.result.result import Result

__all__ = ["Description", "Model", "Result", "Separated", "Statistics"]
