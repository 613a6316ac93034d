"""SciPy's subpackages, each imported when one of its names is first used.

Any of them takes longer to import than LIBSVM's programs take to fit most files, and a dense kernel SVM needs none.
"""

import importlib
import sys
from typing import Any, TypeAlias

#: A `scipy.sparse.csr_array`, for annotations.
CsrArray: TypeAlias = Any


class _Subpackage:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Tools that inspect a module ask its members for such names.
            raise AttributeError(attribute)
        value = getattr(importlib.import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


distance = _Subpackage("scipy.spatial.distance")
lapack = _Subpackage("scipy.linalg.lapack")
linalg = _Subpackage("scipy.linalg")
sparse = _Subpackage("scipy.sparse")
special = _Subpackage("scipy.special")


def is_sparse(X: object) -> bool:
    return "scipy.sparse" in sys.modules and sparse.issparse(X)
