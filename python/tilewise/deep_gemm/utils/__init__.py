"""DeepGEMM's helpers."""

from tilewise.deep_gemm.utils.layout import *  # noqa: F403
from tilewise.deep_gemm.utils.math import *  # noqa: F403
