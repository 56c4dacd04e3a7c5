"""One-class classification (thesis 3.5). Higher scores are more normal.

`kernel`, `x`, `labels`, `mask` and `posterior` are as in `jaxfew.gp`. `noise` is the variance of
the noise, and `kind` names one of the scores that `score` describes.
"""

from jaxfew.oneclass.classes import familiarity, left_out_familiarity, null_space_score
from jaxfew.oneclass.conformal import p_values, promised_rate, threshold
from jaxfew.oneclass.explanation import explain
from jaxfew.oneclass.learned import NoveltyKernel, OutlierNoise
from jaxfew.oneclass.patches import image_novelty, patch_novelty
from jaxfew.oneclass.scores import KINDS, fit, left_out_scores, parzen, score
from jaxfew.oneclass.tables import TableKernel, design_table
from jaxfew.oneclass.tuning import score_range, separation_loss, tune

__all__ = [
    "KINDS",
    "NoveltyKernel",
    "OutlierNoise",
    "TableKernel",
    "design_table",
    "explain",
    "familiarity",
    "fit",
    "image_novelty",
    "left_out_familiarity",
    "left_out_scores",
    "null_space_score",
    "p_values",
    "parzen",
    "patch_novelty",
    "promised_rate",
    "score",
    "score_range",
    "separation_loss",
    "threshold",
    "tune",
]
