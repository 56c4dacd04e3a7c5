"""From images to features (thesis chapter 4).

`images` and `video` hold floating-point values from 0 to 1. In a `depth` image, 0 and NaN are
missing values, and `spacing` is the width of a pixel on the object, in the depth's unit. `grid`
says where descriptors are taken, and `mask` is false for those that are padding.
"""

from jaxfew.vision.codebooks import Centres, ForestCodebook, forest_codebook, saliency
from jaxfew.vision.depth import clean_depth, range_histograms, shape_index, surface_normals
from jaxfew.vision.dino import Dino
from jaxfew.vision.filters import grey
from jaxfew.vision.gradients import grid_features, hog, phog
from jaxfew.vision.motion import optical_flow, space_time_points
from jaxfew.vision.pyramids import PyramidMatch, bag_of_words, level_weights, spatial_pyramid
from jaxfew.vision.rope import find_rope, rope_features
from jaxfew.vision.sift import Descriptors, Grid, dense_sift, opponent_sift, rg_sift

__all__ = [
    "Centres",
    "Descriptors",
    "Dino",
    "ForestCodebook",
    "Grid",
    "PyramidMatch",
    "bag_of_words",
    "clean_depth",
    "dense_sift",
    "find_rope",
    "forest_codebook",
    "grey",
    "grid_features",
    "hog",
    "level_weights",
    "opponent_sift",
    "optical_flow",
    "phog",
    "range_histograms",
    "rg_sift",
    "rope_features",
    "saliency",
    "shape_index",
    "space_time_points",
    "spatial_pyramid",
    "surface_normals",
]
