"""Evidence of how close a model is to optimal, computed from the model alone."""

from riskmin.certificate._expansion import ExpansionSums as ExpansionSums
from riskmin.certificate._expansion import Tolerance as Tolerance
from riskmin.certificate._expansion import certify_expansion as certify_expansion
from riskmin.certificate._expansion import hinge_sums as hinge_sums
from riskmin.certificate._gap import revised as revised
from riskmin.certificate._least_squares import certify_least_squares as certify_least_squares
from riskmin.certificate._logistic import certify_logistic as certify_logistic
from riskmin.certificate._piecewise import certify_piecewise as certify_piecewise
from riskmin.certificate._record import Certificate
from riskmin.certificate._record import combine as combine
from riskmin.certificate._record import exact_fit_certificate as exact_fit_certificate
from riskmin.certificate._record import objective_certificate as objective_certificate
from riskmin.certificate._record import rescaled as rescaled
from riskmin.certificate._smooth import certify_smooth as certify_smooth
from riskmin.certificate._sparse import certify_sparse as certify_sparse
from riskmin.certificate._table import CertificateTable as CertificateTable
from riskmin.certificate._tree import certify_tree as certify_tree

__all__ = ["Certificate"]
