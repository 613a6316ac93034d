"""A kernel bound to data. Dense, sparse, precomputed and callable kernels differ here and nowhere else."""

from riskmin._gram.batch import Batch
from riskmin._gram.binding import bind, bind_for_training, bind_unchecked, stays_sparse
from riskmin._gram.gram import Gram
from riskmin._gram.inspection import first_twins, seems_definite
from riskmin._gram.linear import centred
from riskmin._gram.source import Source
from riskmin._gram.tiling import block, product, query_batches

__all__ = [
    "Batch",
    "Gram",
    "Source",
    "bind",
    "bind_for_training",
    "bind_unchecked",
    "block",
    "centred",
    "first_twins",
    "product",
    "query_batches",
    "seems_definite",
    "stays_sparse",
]
