"""How similar class names are in meaning (thesis 3.4.4), through NLTK's WordNet."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxfew.errors import InputError

# Table B.1: Caltech-101 names that do not mean their first noun sense. None has no entry.
CALTECH_SENSES: dict[str, tuple[str, int] | None] = {
    "airplanes": ("airplane", 1),
    "barrel": ("barrel", 2),
    "bass": ("bass", 8),
    "beaver": ("beaver", 7),
    "binocular": ("binoculars", 1),
    "buddha": None,
    "car_side": ("car", 1),
    "ceiling_fan": ("fan", 1),
    "cougar_body": ("cougar", 1),
    "cougar_face": ("cougar", 1),
    "crayfish": ("crayfish", 4),
    "crocodile_head": ("crocodile", 1),
    "dalmatian": ("dalmatian", 2),
    "dolphin": ("dolphin", 2),
    "emu": ("emu", 2),
    "faces": ("face", 1),
    "faces_easy": ("face", 1),
    "flamingo_head": ("flamingo", 1),
    "garfield": None,
    "inline_skate": ("skate", 1),
    "lamp": ("lamp", 2),
    "leopards": ("leopard", 2),
    "lobster": ("lobster", 2),
    "motorbikes": ("motorbike", 1),
    "nautilus": ("nautilus", 2),
    "octopus": ("octopus", 2),
    "pyramid": None,
    "schooner": ("schooner", 2),
    "scorpion": ("scorpion", 3),
    "sea_horse": ("sea_horse", 2),
    "snoopy": None,
    "stop_sign": ("sign", 2),
    "tick": ("tick", 2),
    "water_lilly": ("water_lily", 1),
    "wild_cat": ("wildcat", 3),
    "wrench": ("wrench", 3),
    "yin_yang": ("symbol", 1),
}


def _sense(wordnet: Any, name: str) -> Any:
    word = "_".join(name.casefold().split())
    entry = CALTECH_SENSES.get(word, (word, 1))
    senses = [] if entry is None else wordnet.synsets(entry[0], "n")[entry[1] - 1 :]
    return senses[0] if senses else None


def similarity(target: str, names: Iterable[str], measure: str = "resnik") -> np.ndarray:
    """Each name's "resnik" or "path" similarity to the target, or NaN if either is unknown."""
    if measure not in ("resnik", "path"):
        raise InputError(f"measure must be 'resnik' or 'path', not {measure!r}")
    try:
        from nltk.corpus import wordnet, wordnet_ic

        own, others = _sense(wordnet, target), [_sense(wordnet, name) for name in names]
        content = [wordnet_ic.ic("ic-brown.dat")] if measure == "resnik" else []
    except (ImportError, LookupError) as error:
        raise InputError(
            "similarity of names needs NLTK and its data: pip install nltk, then "
            "python -m nltk.downloader wordnet wordnet_ic"
        ) from error
    method = "res_similarity" if measure == "resnik" else "path_similarity"
    return np.array(
        [getattr(own, method)(other, *content) if own and other else np.nan for other in others]
    )
