import numpy as np
from sentence_transformers import SentenceTransformer

from gclr.graph import encoder


def test_a_text_gets_the_vector_that_the_library_gives_it_alone(monkeypatch):
    monkeypatch.setattr(encoder, "_CPU_BATCH_TOKENS", 40)
    words = np.random.default_rng(0).choice(["comet", "soup", "antidisestablishment", "goal", "?"], 600)
    texts = [" ".join(words[size : 2 * size]) for size in (3, 300, 0, 9, 1, 4, 30, 3, 2, 8)]
    spec = encoder.EncoderSpec(*encoder.resolve_model(encoder.ENGLISH_ENCODER, "encoder"), "float32")
    expected = SentenceTransformer(spec.name).encode(texts, batch_size=1)
    np.testing.assert_allclose(encoder.SentenceEncoder(spec).encode(texts), expected, atol=1e-4)
