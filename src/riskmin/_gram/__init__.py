"""A kernel bound to data. Dense, sparse, precomputed and callable kernels differ here and nowhere else."""

from riskmin._gram.binding import bind, bind_for_training
from riskmin._gram.general import count_rows, take
from riskmin._gram.gram import Gram
from riskmin._gram.inspection import first_twins
from riskmin._gram.linear import centred
from riskmin._gram.source import Source
from riskmin._gram.tiling import product

__all__ = ["Gram", "Source", "bind", "bind_for_training", "centred", "count_rows", "first_twins", "product", "take"]
