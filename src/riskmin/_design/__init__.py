"""A feature matrix in the coordinates that linear solvers work in: products, factors and rank."""

from riskmin._design.basis import Basis
from riskmin._design.design import DenseDesign, Design
from riskmin._design.frame import Frame
from riskmin._design.packing import design_of
from riskmin._design.sparse import SparseDesign

__all__ = ["Basis", "DenseDesign", "Design", "Frame", "SparseDesign", "design_of"]
