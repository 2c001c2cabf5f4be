from logitkit.kernels.csr import *  # noqa: F403
