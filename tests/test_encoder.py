import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sentence_transformers import SentenceTransformer
from sklearn.metrics.pairwise import cosine_similarity

from gclr import GclrError
from gclr.io.caches import Store
from gclr.io.progress import Progress
from gclr.llm.encoder import LocalEncoder, embed
from gclr.llm.encoder_spec import ENGLISH_ENCODER, MULTILINGUAL_ENCODER, EncoderSpec, resolve_encoder

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="int8 is used only there")

WORDS = np.random.default_rng(0).choice(["comet", "soup", "antidisestablishment", "goal", "?", "Größe", "天气"], 600)
TEXTS = [" ".join(WORDS[size : 2 * size]) for size in (3, 300, 0, 9, 1, 4, 30, 3, 2, 8, 250, 200, 280)]


def test_a_text_gets_the_vector_that_the_library_gives_it_alone():
    spec = replace(resolve_encoder(ENGLISH_ENCODER, on_gpu=False), dtype="float32")
    expected = SentenceTransformer(spec.name).encode(TEXTS, batch_size=1)
    np.testing.assert_allclose(LocalEncoder().encode(spec, TEXTS), expected, atol=1e-4)


@on_linux
@pytest.mark.parametrize("name", [ENGLISH_ENCODER, pytest.param(MULTILINGUAL_ENCODER, marks=pytest.mark.outside)])
def test_int8_gives_nearly_the_librarys_vectors_and_the_same_in_any_batch(name):
    spec, local = resolve_encoder(name, on_gpu=False), LocalEncoder()
    texts = [*TEXTS, *pd.read_csv(Path(__file__).parents[1] / "examples/tickets.csv").message[:30]]
    found, expected = local.encode(spec, texts), SentenceTransformer(name).encode(texts)
    assert spec.dtype == "int8"
    cosines = np.diag(cosine_similarity(found, expected))
    assert cosines[len(TEXTS) :].min() > 0.99
    assert cosines.min() > 0.95  # a lone sign or a blank text rounds worst
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), np.linalg.norm(expected, axis=1), rtol=0.05)
    np.testing.assert_allclose(found, np.vstack([local.encode(spec, [text]) for text in texts]), atol=1e-6)


@on_linux
def test_the_names_of_classes_are_encoded_more_exactly():
    names, spec = ["cs.AI", "Billing", "top up"], resolve_encoder(ENGLISH_ENCODER, on_gpu=False).for_classes()
    cosines = cosine_similarity(LocalEncoder().encode(spec, names), SentenceTransformer(spec.name).encode(names))
    assert np.diag(cosines).min() > 0.999


@on_linux
def test_the_converted_encoder_is_kept_where_that_is_possible(tmp_path, monkeypatch):
    spec, kept = resolve_encoder(ENGLISH_ENCODER, on_gpu=False), "gclr.llm.int8_encoder.HF_ASSETS_CACHE"
    (tmp_path / "a file").touch()
    monkeypatch.setattr(kept, tmp_path / "a file")
    first = LocalEncoder().encode(spec, TEXTS[:1])
    monkeypatch.setattr(kept, tmp_path / "assets")
    LocalEncoder().encode(spec, TEXTS[:1])
    monkeypatch.setattr("ctranslate2.converters.TransformersConverter", None)
    np.testing.assert_array_equal(LocalEncoder().encode(spec, TEXTS[:1]), first)


def test_finer_vectors_in_the_cache_serve_for_int8_but_not_the_reverse(tmp_path):
    def encoded(text, dtype):
        spec, stream = EncoderSpec("a", "b", dtype), lambda *_: [(np.arange(1), np.ones((1, 2)))]
        return embed([text], 1, spec, stream, Store(tmp_path / "vectors"), None)[1]

    assert [encoded("one", "float32"), encoded("one", "int8")] == [1, 0]
    assert [encoded("two", "int8"), encoded("two", "float32")] == [1, 1]


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("intfloat/multilingual-e5-large", "query: "),
        ("nomic-ai/nomic-embed-text-v1.5", "clustering: "),
        ("intfloat/multilingual-e5-large-instruct", ""),
        (ENGLISH_ENCODER, ""),
    ],
)
def test_an_encoder_gets_the_prefix_that_it_was_trained_with_and_never_float16(monkeypatch, tmp_path, name, prefix):
    monkeypatch.setattr("gclr.llm.encoder_spec.resolve_model", lambda name, _role: (name, "revision"))
    spec, sent = resolve_encoder(name, on_gpu=True), []

    def stream(_spec, texts):
        sent.extend(texts)
        yield np.arange(len(texts)), np.ones((len(texts), 2))

    embed(["a text"], 1, spec, stream, Store(tmp_path / "vectors"), Progress())
    assert sent == [f"{prefix}a text"]
    assert spec.dtype != "float16"


def test_a_vector_that_is_not_finite_is_never_cached(tmp_path):
    spec, stream = EncoderSpec("a", "b", "float32"), lambda *_: [(np.arange(1), np.array([[np.nan, 1]]))]
    with pytest.raises(GclrError, match="not finite"):
        embed(["a text"], 1, spec, stream, Store(tmp_path / "vectors"), Progress())
    assert not (tmp_path / "vectors").exists()
