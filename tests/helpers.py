"""Small graphs and a scripted engine."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from benchmarks.loading import load_graph
from gclr.clustering.gnn.registry import network_class
from gclr.io.caches import Store
from gclr.llm.model import LanguageModel
from gclr.llm.requests import Choose, Reply
from gclr.methods.gclr.gnn_start import GnnStart

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GCLR = [sys.executable, "-m", "gclr"]
TOPICS = {
    "football": "football striker goal goalkeeper penalty league referee stadium midfielder offside",
    "baking": "baking dough oven yeast flour loaf crust pastry butter sourdough",
    "astronomy": "astronomy planet telescope galaxy orbit comet nebula star eclipse moon",
}


def topic_tables(per_topic=20, seed=0):
    """Three plain topics, with links mostly within them."""
    random = np.random.default_rng(seed)
    labels = np.repeat(list(TOPICS), per_topic)
    texts = [" ".join([label, *random.choice(TOPICS[label].split(), 5)]) for label in labels]
    ids = [f"{node:03d}" for node in range(len(labels))]
    pairs = [
        (ids[node], ids[node // per_topic * per_topic + (node + step) % per_topic])
        for node in range(len(ids))
        for step in (1, 3)
    ]
    pairs += [(ids[0], ids[per_topic]), (ids[1], ids[-1])]
    return pd.DataFrame({"id": ids, "text": texts, "label": labels}), pd.DataFrame(pairs, columns=["src", "dst"])


def topic_graph(per_topic=20):
    return load_graph(*topic_tables(per_topic))


def write_graph(folder, nodes, edges=None):
    folder.mkdir(parents=True, exist_ok=True)
    nodes.to_csv(folder / "nodes.csv", index=False)
    if edges is not None:
        edges.to_csv(folder / "edges.csv", index=False)
    return folder


def described(count):
    """A codebook for `planted_graph`."""
    return [{"name": f"class {at}", "description": f"class{at}w0 class{at}w1"} for at in range(count)]


def trained(views, method, cluster_count, epochs, seed, batch_nodes):
    start = GnnStart(network_class(method), cluster_count, batch_nodes)
    return replace(start, weights=start.train(views, epochs, seed))


def classes_of(graph):
    return np.unique(graph.given_labels, return_inverse=True)[1]


@contextmanager
def interrupted_after(renames):
    """Ctrl-C, once that many files have been put in place."""
    rename, allowed = Path.replace, iter(range(renames))

    def dying_rename(source, target):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return rename(source, target)

    with mock.patch.object(Path, "replace", dying_rename), pytest.raises(KeyboardInterrupt):
        yield


def with_a_surplus_token(folder):
    """The small model, with a tokenizer that has one token more than it, as the smaller Gemma 3s do."""
    import huggingface_hub
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    tokenizer.save_pretrained(folder)
    for name in ("config.json", "model.safetensors"):
        (folder / name).symlink_to(huggingface_hub.hf_hub_download(SMALL_MODEL, name))
    return str(folder)


def run_gclr(*arguments, **options):
    return subprocess.run([*GCLR, *map(str, arguments)], capture_output=True, text=True, **options)


class ScriptedEngine:
    """`choose(request)` gives weights for the options, `write(request)` an object; None is a failed row."""

    def __init__(self, choose=None, write=None):
        self.choose, self.write, self.requests = choose, write, []

    def __call__(self, requests):
        self.requests += requests
        yield {position: self._reply(request) for position, request in enumerate(requests)}

    def _reply(self, request):
        value = self.choose(request) if isinstance(request, Choose) else self.write(request)
        if value is None:
            return Reply(error="scripted failure")
        if isinstance(request, Choose):
            return Reply(np.log(np.array(value) / np.sum(value)).tolist(), prompt_tokens=10)
        return Reply(json.dumps(value), prompt_tokens=10, output_tokens=3)


def scripted_model(folder, engine, identity="scripted"):
    return LanguageModel(engine, {"name": identity}, Store(folder / "answers.sqlite"))
