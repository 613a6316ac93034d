"""String kernels: dot products of the counts of words or substrings."""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from riskmin._runtime.lazy_scipy import CsrArray, is_sparse, sparse
from riskmin._runtime.rows import as_rows, hash_strings
from riskmin._runtime.types import Rows
from riskmin.kernels._base import Kernel, check_integer
from riskmin.kernels._dot import Linear
from riskmin.kernels._mapped import Mapped

# A token's column is a hash of this many bits, so no vocabulary has to be learnt or kept. Among a million
# different tokens, the chance that any two share a column is about 1e-7.
_HASH_BITS = 62


class _TokenCounts(Mapped):
    """The linear kernel on the counts of each string's tokens, by the hashing trick."""

    binary: bool

    @abstractmethod
    def _tokens(self, text: str) -> Iterable[str]: ...

    @property
    def _inner(self) -> Kernel:
        return Linear()

    def _map(self, X: Rows) -> CsrArray:
        # Tokens are numbered as they first appear, so that each is hashed only once.
        token_ids: defaultdict[str, int] = defaultdict()
        token_ids.default_factory = token_ids.__len__
        rows = [np.fromiter(map(token_ids.__getitem__, self._tokens(text)), np.intp) for text in self._strings(X)]
        column_of_token = (hash_strings(token_ids, 1)[:, 0] >> (64 - _HASH_BITS)).astype(np.int64)

        indices = column_of_token[np.concatenate([np.empty(0, np.intp), *rows])]
        indptr = np.cumsum([0, *map(len, rows)])
        counts = sparse.csr_array((np.ones(len(indices)), indices, indptr), shape=(len(rows), 2**_HASH_BITS))
        counts.sum_duplicates()
        if self.binary:
            counts.data[:] = 1.0
        return counts

    def _strings(self, X: Rows) -> list[str]:
        X = as_rows(X)
        is_column = len(getattr(X, "shape", ())) == 2
        if is_column and (X.shape[1] != 1 or is_sparse(X)):
            raise ValueError(
                f"{self!r} takes one string for each row, not shape {X.shape}. Use .on(column) to pick one."
            )
        strings = list(np.asarray(X)[:, 0] if is_column else X)
        for text in strings:
            if not isinstance(text, str):
                raise ValueError(f"{self!r} takes strings, but a row is {text!r:.60}. Write missing text as ''.")
        return strings


@dataclass(frozen=True, kw_only=True)
class BagOfWords(_TokenCounts):
    """The bag-of-words kernel, k(s, t) = the sum over words of (count in s) (count in t).

    Long documents have large values, so `BagOfWords().normalized()` often predicts better.

    Parameters
    ----------
    lowercase : bool, default=True
        Whether to ignore case.
    binary : bool, default=False
        Whether a word counts at most once in a document.
    pattern : str
        The regular expression that matches a word. By default, a run of letters, digits and underscores.

    Examples
    --------
    >>> BagOfWords()(["The cat saw the dog."], ["the dog", "a bird"])
    array([[3., 0.]])
    """

    lowercase: bool = True
    binary: bool = False
    pattern: str = r"\w+"

    def __post_init__(self) -> None:
        try:
            groups = re.compile(self.pattern).groups
        except (re.error, TypeError) as error:
            raise ValueError(f"pattern must be a regular expression, but {self.pattern!r} is not: {error}.") from error
        if groups > 1:
            raise ValueError(f"pattern may capture at most one group, the word, but {self.pattern!r} has {groups}.")

    def _tokens(self, text: str) -> Iterable[str]:
        return re.findall(self.pattern, text.lower() if self.lowercase else text)


@dataclass(frozen=True)
class Spectrum(_TokenCounts):
    """The spectrum kernel, k(s, t) = the sum over strings of k letters (k-mers) of (count in s) (count in t).

    Occurrences may overlap, and case matters.

    Parameters
    ----------
    k : int, default=3
        The length of the substrings.
    binary : bool, default=False
        Whether a substring counts at most once in a string.

    References
    ----------
    Leslie, Eskin and Noble (2002), The spectrum kernel: a string kernel for SVM protein classification.

    Examples
    --------
    >>> Spectrum(2)(["GATATA"], ["ATA", "G"])
    array([[4., 0.]])
    """

    k: int = 3
    binary: bool = False

    def __post_init__(self) -> None:
        check_integer("k", self.k, minimum=1)

    def _tokens(self, text: str) -> Iterable[str]:
        return [text[start : start + self.k] for start in range(len(text) - self.k + 1)]
