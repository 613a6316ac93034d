"""The encoders of categories and of free text.

Each is fitted in two steps, `totals` and `of_totals`, so that the totals of several blocks of rows can be added.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from riskmin._runtime.types import Array, Rows, Vector
from riskmin.tables._cells import RawColumn
from riskmin.tables._encoders import NEWLY_MISSING, UNSEEN, ColumnEncoder
from riskmin.tables._parser import CellIssues
from riskmin.tables._spelling import KnownValues, canonical_spellings, is_missing_marker, value_keys
from riskmin.tables._words import count_vectoriser, tokenise

#: The most categories with a feature of their own, for an estimator that takes sparse rows and for one that does not.
MAX_SPARSE_CATEGORIES = 50_000
MAX_DENSE_CATEGORIES = 1000
# So many categories have a feature however rare they are. Any more must have more weight than one row has.
_N_ALWAYS_KEPT = 200
_MIN_CATEGORY_WEIGHT = 1.5
_MAX_WORDS = 50_000
# In place of a feature's index, these stand for the cells that have none.
_MISSING = -1
_UNSEEN = -2


@dataclass(frozen=True)
class CategoryEncoder(ColumnEncoder):
    """A one-hot encoder: a feature for each of `common`, one that all `rare` share, and perhaps one for missing."""

    kind = "category"
    common: tuple[str, ...]
    rare: tuple[str, ...]
    has_indicator: bool
    #: The position among `common` of the category that others are compared with, which is the commonest.
    reference: int = 0
    #: The other spellings that the training rows had. Only an export needs them, as it cannot match by the same rules.
    variants: tuple[str, ...] = field(default=(), compare=False)

    @staticmethod
    def totals(column: RawColumn, weights: Vector, *, is_literal: bool) -> Counter[str | None]:
        """The weight of each spelling, and under None that of the missing cells."""
        column = column.as_text
        totals: Counter[str | None] = Counter()
        for text, weight in zip(column.levels.texts, column.level_totals(weights).tolist(), strict=True):
            is_missing = not text or (not is_literal and is_missing_marker(text))
            if weight:
                totals[None if is_missing else text.rstrip()] += weight
        return totals

    @classmethod
    def of_totals(cls, totals: Counter[str | None], max_categories: int) -> Self:
        """Merge the spellings of each value, and give the heaviest values a feature each."""
        spellings = {text: weight for text, weight in totals.items() if text is not None}
        weights: dict[str, float] = defaultdict(float)
        for text, canonical in canonical_spellings(spellings).items():
            weights[canonical] += spellings[text]
        # The features' order must not depend on which spelling happened to be commonest.
        order = {value: (key.casefold(), value) for value, key in zip(weights, value_keys(weights), strict=True)}
        ranked = sorted(weights, key=lambda value: (-weights[value], order[value]))
        n_recurring = sum(weight > _MIN_CATEGORY_WEIGHT for weight in weights.values())
        n_common = min(max(n_recurring, _N_ALWAYS_KEPT), max_categories)
        common = tuple(sorted(ranked[:n_common], key=order.__getitem__))
        return cls(
            common=common,
            rare=tuple(sorted(ranked[n_common:], key=order.__getitem__)),
            has_indicator=None in totals,
            reference=common.index(ranked[0]) if common else 0,
            variants=tuple(sorted(spellings.keys() - weights.keys())),
        )

    @property
    def suffixes(self) -> list[str]:
        suffixes = [f" = {value}" for value in self.common]
        if self.rare:
            suffixes.append(" is rare")
        if self.has_indicator:
            suffixes.append(" is missing")
        return suffixes

    @property
    def treatment(self) -> str:
        treatment = f"one-hot, {len(self.common):,} categories"
        if self.rare:
            treatment += f", and {len(self.rare):,} rarer ones pooled"
        return f"{treatment}; missing cells marked" if self.has_indicator else treatment

    @property
    def typical(self) -> Vector:
        return (np.arange(self._n_features) == self.reference).astype(np.float64)

    @cached_property
    def _known(self) -> KnownValues:
        return KnownValues([*self.common, *self.rare])

    @cached_property
    def _n_features(self) -> int:
        return len(self.suffixes)

    def __getstate__(self) -> dict[str, Any]:
        """The fields without the cached properties, which are large and quick to rebuild."""
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def _feature_index(self, text: str) -> int:
        position = self._known.find(text) if text else None
        if position is not None:
            return min(position, len(self.common))
        if text and not is_missing_marker(text):
            return _UNSEEN
        return self._n_features - 1 if self.has_indicator else _MISSING

    def encode_plain(self, cell: Any) -> Vector | None:
        if cell is None or (type(cell) is float and cell != cell):
            text = ""
        elif type(cell) is int or (type(cell) is str and cell == cell.strip()):
            text = str(cell)
        else:
            return None
        index = self._feature_index(text)
        if index < 0:
            return None
        features = np.zeros(self._n_features)
        features[index] = 1.0
        return features

    def encode(self, column: RawColumn) -> tuple[Rows, CellIssues]:
        column = column.as_text
        indices = np.array([self._feature_index(text) for text in column.levels.texts])[column.values]
        is_known = indices >= 0
        indptr = np.concatenate([[0], np.cumsum(is_known)])
        shape = (len(column), self._n_features)
        features = sparse.csr_array((np.ones(indptr[-1]), indices[is_known], indptr), shape=shape)
        return features, {UNSEEN: indices == _UNSEEN, NEWLY_MISSING: indices == _MISSING}


@dataclass(frozen=True, eq=False)
class TfidfEncoder(ColumnEncoder):
    """A tf-idf encoder: (1 + log count) * idf for each word, with each row scaled to length 1.

    idf = 1 + log((1 + n) / (1 + df)), where n is the weight of all rows and df that of the rows with the word. This
    is scikit-learn's `TfidfVectorizer(sublinear_tf=True)`, which takes no weights.
    """

    kind = "text"
    words: tuple[str, ...]
    idf: Vector

    @staticmethod
    def totals(column: RawColumn, weights: Vector) -> Counter[str]:
        """The document frequency of each word: the weight of the rows that have it."""
        has_weight = weights > 0
        documents = tokenise(column.take(has_weight))
        if not any(documents):
            return Counter()
        vectoriser = count_vectoriser(None)
        frequencies: Array = weights[has_weight] @ (vectoriser.fit_transform(documents) > 0)
        return Counter(dict(zip(vectoriser.get_feature_names_out().tolist(), frequencies.tolist(), strict=True)))

    @classmethod
    def of_totals(cls, totals: Counter[str], total_weight: float) -> Self:
        ranked = sorted(totals, key=lambda word: (-totals[word], word))
        words = sorted(ranked[:_MAX_WORDS])
        frequencies = np.array([totals[word] for word in words])
        return cls(tuple(words), idf=1 + np.log((total_weight + 1) / (frequencies + 1)))

    @property
    def suffixes(self) -> list[str]:
        return [f" has {word}" for word in self.words]

    @property
    def treatment(self) -> str:
        return f"tf-idf of {len(self.words):,} words"

    @property
    def typical(self) -> Vector:
        return np.zeros(len(self.words))

    def encode(self, column: RawColumn) -> tuple[Rows, CellIssues]:
        if not self.words:
            return sparse.csr_array((len(column), 0)), {}
        counts = sparse.csr_array(count_vectoriser(self.words).transform(tokenise(column)))
        counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
        issues = {} if column.is_text else {f"of type {column.dtype}, not text": ~column.is_missing}
        return normalize(counts, copy=False), issues
