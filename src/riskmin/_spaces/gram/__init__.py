"""A kernel bound to data: its Gram matrix, served as blocks and products.

Dense, sparse, precomputed and callable kernels differ here and nowhere else. `bind` chooses a `KernelEvaluator`, which
computes kernel values in one thread. A `Gram` is one problem's matrix, and is all that a solver or a certificate asks.
"""

from riskmin._spaces.gram.binding import (
    MIN_GPU_DENSITY,
    bind,
    bind_for_training,
    bind_kept,
    bind_on_gpu,
    bind_unchecked,
    stays_sparse,
    wants_gpu,
)
from riskmin._spaces.gram.cholesky import PivotedCholesky
from riskmin._spaces.gram.evaluator import KernelEvaluator
from riskmin._spaces.gram.gram import Gram
from riskmin._spaces.gram.inspection import first_duplicates, seems_definite
from riskmin._spaces.gram.linear import centred, subtract_centre
from riskmin._spaces.gram.matrix import MatrixEvaluator
from riskmin._spaces.gram.pair_batches import PairBatch, PairBatches
from riskmin._spaces.gram.pair_gram import (
    PairGram,
    PairKernels,
    error_gain,
    exact_block,
    open_pair,
    scale_coefficients,
    update_scores,
)
from riskmin._spaces.gram.profile import PROFILED
from riskmin._spaces.gram.row_cache import padded_size
from riskmin._spaces.gram.row_scorer import Expansion, RowScorer
from riskmin._spaces.gram.tiling import block, product, query_batches, square_block

__all__ = [
    "MIN_GPU_DENSITY",
    "PROFILED",
    "Expansion",
    "Gram",
    "KernelEvaluator",
    "MatrixEvaluator",
    "PairBatch",
    "PairBatches",
    "PairGram",
    "PairKernels",
    "PivotedCholesky",
    "RowScorer",
    "bind",
    "bind_for_training",
    "bind_kept",
    "bind_on_gpu",
    "bind_unchecked",
    "block",
    "centred",
    "error_gain",
    "exact_block",
    "first_duplicates",
    "open_pair",
    "padded_size",
    "product",
    "query_batches",
    "scale_coefficients",
    "seems_definite",
    "square_block",
    "stays_sparse",
    "subtract_centre",
    "update_scores",
    "wants_gpu",
]
