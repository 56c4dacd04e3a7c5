"""The pipeline of thesis 5.7.2 on a synthetic rope, since its scans are not public."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.svm import OneClassSVM

from benchmarks.report import print_header, print_row
from jaxfew.estimators import DefectDetector

LAY = 137.0


def render(lines, seed, flaws=0, slip=False):
    """Twisted strands of wires that sway before a plain background, and each line's flaw.

    A flaw is a broken wire or, with `slip`, a stretch in which the lay is displaced.
    """
    rng = np.random.default_rng(seed)
    along, flawed = np.arange(lines, dtype=float), np.zeros(lines, bool)
    starts = (np.arange(flaws) + 0.5) * lines // max(flaws, 1) // 20 * 20
    for start in starts.astype(int):
        flawed[start : start + (100 if slip else 20)] = True
    across = (
        np.arange(140)[:, None] - 70 - 150 * gaussian_filter1d(rng.normal(size=lines), 300)
    ) / 40
    angle = np.arcsin(across.clip(-1, 1))
    twist = 2 * np.pi * (along / LAY + 0.4 * slip * flawed)
    strands = abs(np.sin((twist + 3 * angle) / 2)) ** 0.6
    wires = 0.8 + 0.2 * np.sin(2 * twist + 30 * angle)
    scan = np.where(abs(across) < 1, 0.25 + 0.55 * strands * wires * np.cos(0.8 * angle), 0.08)
    for start in [] if slip else starts.astype(int):
        row = rng.integers(50, 85)
        scan[row : row + 6, start + 8 : start + 11] *= rng.uniform(0.4, 0.8)
    return (scan + 0.03 * rng.normal(size=scan.shape)).clip(0, 1).astype("float32"), flawed


def synthetic_rope():
    """A rendered rope

    ROC AUC over blocks of a **synthetic** rope, trained on 100,000 lines.
    """
    good = [render(20_000, seed)[0] for seed in range(5)]
    plain, periodic = (DefectDetector(0.2, features="hog", period=p).fit(good) for p in (None, LAY))
    rows = np.vstack([plain.state.patches(scan).features[0] for scan in good])
    peers = (
        GaussianMixture(5, random_state=0),
        OneClassSVM(nu=0.1, gamma=float(plain.kernel_.gamma)),
    )
    peers = [peer.fit(rows.astype(float)) for peer in peers]
    print_header("Synthetic flaw", "GP variance", "With the period", "GMM", "SVDD")
    for name, slip in (("Broken wire", False), ("Displaced lay", True)):
        scan, flawed = render(100_000, 9, 100, slip)
        queries = plain.state.patches(scan).features[0].astype(float)
        scores = [model.inspect(scan).patches[0] for model in (plain, periodic)]
        scores += [-peer.score_samples(queries) for peer in peers]
        print_row(name, *(f"{roc_auc_score(flawed[::20], each):.3f}" for each in scores))
