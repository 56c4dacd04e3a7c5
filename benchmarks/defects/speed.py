"""How long a defect detector takes to fit, and to turn a file into a heat map."""

from benchmarks.defects.peers import AnomalyDino, PatchCore
from benchmarks.defects.samples import TILES, sample
from benchmarks.report import print_header
from benchmarks.timing import HEADER, compare, time_peers
from jaxfew.estimators import DefectDetector


def _same_sizes(ours, theirs):
    assert [each.shape for each in ours] == [each.shape for each in theirs]


def _of_product(name, size):
    pool, good, _ = sample(name)
    train, paths, models = pool[:4], good[:4], {}

    def fit(kind):
        models[kind] = kind().fit(train)

    peer = time_peers(AnomalyDINO=lambda: fit(AnomalyDino))
    work = f"Fit on 4 {size}"
    compare(work, "float32", lambda: fit(DefectDetector), peer, 2, lambda *_: None)
    fit(PatchCore)
    for title, kind in (("AnomalyDINO", AnomalyDino), ("PatchCore", PatchCore)):
        peer = time_peers(**{title: lambda k=kind: [models[k].inspect(p)[1] for p in paths]})
        work, ours = f"4 {size} to heat maps", models[DefectDetector].heat_maps
        compare(work, "float32", lambda ours=ours: [*ours(paths)], peer, 2, _same_sizes)


def defect_speed():
    """Defect detection

    The methods differ, so only the sizes of their maps are checked to be equal. The peers are those
    of [the accuracy benchmark](defects.md#eight-products-and-the-tiles).
    PatchCore looks at 224 pixels.
    """
    print_header(*HEADER)
    _of_product("screw", "photos of 1,024 pixels")
    _of_product(TILES, "small tiles")
