"""The fitted parts of the outlier detector."""

from typing import Any

import numpy as np
from scipy import sparse

from riskmin._solvers.neighbours import NeighbourSample
from riskmin.modelfile._checks import Section, Sizes, floats, held_as, indices, matrix, number, optional, record
from riskmin.modelfile._common import FEATURES, POSITIVE
from riskmin.modelfile._errors import require
from riskmin.modelfile._tables import ORIGIN, PREPROCESSOR
from riskmin.tables import TableOutlierDetector
from riskmin.tables._outlier_embedding import OutlierEmbedding

_EMBEDDING = record(
    OutlierEmbedding,
    numbers=indices("numbers", rising=True),
    centres=floats("numbers"),
    spreads=floats("numbers", least=5e-324),
    whitening=optional(floats("numbers", "numbers")),
    others=indices("others", rising=True),
    origins=floats("others"),
    factors=floats("others"),
    category_starts=indices("categories", rising=True),
    category_stops=indices("categories", rising=True),
    unseen_factors=floats("categories"),
)
_NEIGHBOURS = record(
    NeighbourSample,
    points=matrix("points", "coordinates"),
    weights=floats("points", least=5e-324),
    remaining=floats("points", least=0),
)


def _finish(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    embedding = model._embedding
    columns = model._preprocessor.feature_columns
    is_whole = np.array_equal(np.sort(np.append(embedding.numbers, embedding.others)), np.arange(len(columns)))
    are_inside = (embedding.category_starts < embedding.category_stops) & (embedding.category_stops <= len(columns))
    require(is_whole and are_inside.all(), "has an embedding that does not fit its columns")
    sizes.match("coordinates", len(embedding.features))
    sizes.match("used columns", len(np.unique(columns)))
    require(sizes["points"] > 1, "should have two or more points")
    is_sparse = sparse.issparse(model._preprocessor.typical_row())
    require(sparse.issparse(model._neighbours.points) == is_sparse, "has points that are not stored as its features")


_DETECTOR = Section(
    {
        "embedding": held_as("_embedding", _EMBEDDING),
        "neighbours": held_as("_neighbours", _NEIGHBOURS),
        "unit": held_as("_unit", POSITIVE),
        "usual_parts": held_as("_usual_parts", floats("used columns")),
        "offset": number(),
        "training_scores": floats(None),
        "origin": ORIGIN,
    },
    finish=_finish,
)

SECTIONS: dict[type, tuple[Section, ...]] = {TableOutlierDetector: (FEATURES, PREPROCESSOR, _DETECTOR)}
