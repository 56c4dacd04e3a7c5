"""Random decision forests, and two ways for them to transfer (thesis 2.3, 3.2 and 3.3)."""

from jaxfew.forest.ensemble import Forest, feature_relevance, grow, out_of_bag, predict
from jaxfew.forest.multinomial import constrained_map
from jaxfew.forest.regularised import fit_prior_variance, regularise
from jaxfew.forest.splits import THESIS, Settings
from jaxfew.forest.trees import Trees, leaves, prune

__all__ = [
    "THESIS",
    "Forest",
    "Settings",
    "Trees",
    "constrained_map",
    "feature_relevance",
    "fit_prior_variance",
    "grow",
    "leaves",
    "out_of_bag",
    "predict",
    "prune",
    "regularise",
]
