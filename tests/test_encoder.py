import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from gclr import GclrError
from gclr.io.caches import Store
from gclr.io.progress import Progress
from gclr.llm import encoder


def test_a_text_gets_the_vector_that_the_library_gives_it_alone(monkeypatch):
    monkeypatch.setattr(encoder, "_CPU_BATCH_TOKENS", 40)
    words = np.random.default_rng(0).choice(["comet", "soup", "antidisestablishment", "goal", "?"], 600)
    texts = [" ".join(words[size : 2 * size]) for size in (3, 300, 0, 9, 1, 4, 30, 3, 2, 8)]
    spec = encoder.EncoderSpec(*encoder.resolve_model(encoder.ENGLISH_ENCODER, "encoder"), "float32")
    expected = SentenceTransformer(spec.name).encode(texts, batch_size=1)
    np.testing.assert_allclose(encoder.SentenceEncoder(spec).encode(texts), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("intfloat/multilingual-e5-large", "query: "),
        ("nomic-ai/nomic-embed-text-v1.5", "clustering: "),
        ("intfloat/multilingual-e5-large-instruct", ""),
        (encoder.ENGLISH_ENCODER, ""),
    ],
)
def test_an_encoder_gets_the_prefix_that_it_was_trained_with_and_never_float16(monkeypatch, tmp_path, name, prefix):
    monkeypatch.setattr(encoder, "resolve_model", lambda name, _role: (name, "revision"))
    spec, sent = encoder.resolve_encoder(name, on_gpu=True), []

    def stream(_spec, texts):
        sent.extend(texts)
        yield np.arange(len(texts)), np.ones((len(texts), 2))

    encoder.embed(["a text"], 1, spec, stream, Store(tmp_path / "vectors"), Progress())
    assert sent == [f"{prefix}a text"]
    assert spec.dtype != "float16"


def test_a_vector_that_is_not_finite_is_never_cached(tmp_path):
    spec, stream = encoder.EncoderSpec("a", "b", "float32"), lambda *_: [(np.arange(1), np.array([[np.nan, 1]]))]
    with pytest.raises(GclrError, match="not finite"):
        encoder.embed(["a text"], 1, spec, stream, Store(tmp_path / "vectors"), Progress())
    assert not (tmp_path / "vectors").exists()
