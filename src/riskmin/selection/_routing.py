"""scikit-learn's metadata routing, for the arguments of a search's `fit`."""

from typing import Any

from sklearn import get_config
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object, process_routing

from riskmin.selection._folds import Sample


def routed(search: Any, sample: Sample) -> Sample:
    """The sample with its weights and further arguments sent where they are requested, if routing is enabled.

    Weights alone, for which some consumer has stated no request, go to every stage and to the scores.
    """
    given = dict(sample.arguments or {})
    if sample.weights is not None:
        given["sample_weight"] = sample.weights
    if not (given and get_config()["enable_metadata_routing"]):
        return sample
    try:
        routes = process_routing(search, "fit", **given)
        if isinstance(get_routing_for_object(search.estimator), MetadataRouter):  # Its own steps are checked only now.
            process_routing(search.estimator, "fit", **routes.estimator.fit)
    except UnsetMetadataPassedError:
        if sample.arguments:
            raise
        return sample
    return sample._replace(
        weights=None,
        groups=routes.splitter.split.get("groups", sample.groups),
        arguments=dict(routes.estimator.fit),
        score_arguments=dict(routes.scorer.score),
    )
