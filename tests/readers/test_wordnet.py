import numpy as np
import pytest

from jaxfew.readers import wordnet


def test_the_published_similarities():
    nltk = pytest.importorskip("nltk")
    try:
        nltk.corpus.wordnet_ic.ensure_loaded()
    except LookupError:
        with pytest.raises(ValueError, match=r"nltk\.downloader"):
            wordnet.similarity("okapi", ["chair"])
        pytest.skip("set NLTK_DATA to a folder with wordnet and wordnet_ic")
    names = ["gerenuk", "chair", "garfield", "no such thing"]
    np.testing.assert_allclose(
        wordnet.similarity("okapi", names), [7.919, 1.532, np.nan, np.nan], atol=5e-4
    )
    near, far = wordnet.similarity("cougar_body", ["Wild cat", "emu"], "path")
    assert near > far
