"""Weighted empirical risk minimisation, with certificates of optimality.

The public names are listed in `__init__.pyi`. Each loads on first use, so importing the package costs almost nothing.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# A star import leaves out `distributed`, which needs an extra, and `certificate`, a likely name for a user's variable.
__all__ = [name for name in __all__ if name not in ("certificate", "distributed")]
