"""The forecast, against what a run with a scripted model then sends."""

import pytest
import safetensors
import transformers
from huggingface_hub import hf_hub_download

import gclr
from gclr.cli import app
from gclr.llm.hub import resolve_model
from gclr.llm.spec import resolve_spec
from gclr.llm.tokens import PromptEncoder
from gclr.settings import ModelSettings
from tests.helpers import SMALL_MODEL, TOPICS, topic_tables, write_graph


@pytest.fixture
def options(engine, monkeypatch, tmp_path):
    monkeypatch.setattr("gclr.llm.spec.resolve_model", resolve_model)
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", lambda *_, **__: pytest.fail("loaded"))
    nodes, edges = topic_tables()
    write_graph(tmp_path / "notes", nodes.assign(label=nodes.label.where(nodes.index % 20 < 6)), edges)
    (tmp_path / "classes.yaml").write_text(f"classes: [{', '.join(TOPICS)}]")
    monkeypatch.chdir(tmp_path)
    return {"model": SMALL_MODEL, "encoder": "tfidf", "budget": 30}


@pytest.mark.usefixtures("trials_in_process")
@pytest.mark.parametrize(
    ("command", "chosen", "slack"),
    [
        ("label", {"codebook": "classes.yaml"}, 1.15),
        ("label", {"codebook": "classes.yaml", "preset": "paper"}, 1.6),
        ("cluster", {"k": 3, "method": "diffusion"}, 2),
        ("cluster", {"k": 3, "prompt": "triplet", "reason": True}, 2),
        ("learn", {"steps": 2, "description_characters": 120}, 3),
    ],
)
def test_a_run_keeps_within_its_forecast(options, engine, command, chosen, slack):
    forecast = gclr.dry_run(command, "notes", **options, **chosen)
    assert not engine.requests
    if command == "cluster":
        engine.write = lambda request: dict.fromkeys(request.schema["properties"], "Notes of some kind or other")
    llm = getattr(gclr, command)("notes", **options, **chosen).summary["llm"]
    encoder = PromptEncoder.of(resolve_spec(ModelSettings(model=SMALL_MODEL), on_gpu=False))
    tokens = sum(encoder.count(request.prompt) for request in engine.requests)
    assert forecast.asked == llm["asked"] == 30
    assert llm["calls"] <= forecast.calls <= slack * llm["calls"]
    assert 0.85 * tokens <= forecast.prompt_tokens <= slack * tokens


def test_the_weights_size_is_the_checkpoints(options):
    (size,) = gclr.dry_run("cluster", "notes", **options, dtype="float32").engines
    with safetensors.safe_open(hf_hub_download(SMALL_MODEL, "model.safetensors"), "pt") as file:
        assert size.weight_bytes == 4 * sum(file.get_tensor(name).numel() for name in file.keys())  # noqa: SIM118


@pytest.mark.parametrize("model", [SMALL_MODEL, "none"])
def test_the_option_prints_it_and_writes_nothing(options, tmp_path, capsys, model):
    before = set(tmp_path.rglob("*"))
    app(["label", "notes", "--codebook", "classes.yaml", "--model", model, "--dry-run"], standalone_mode=False)
    printed = capsys.readouterr().out
    assert f"Model calls: at most {0 if model == 'none' else 6}" in printed
    assert "Memory for the graph" in printed
    assert set(tmp_path.rglob("*")) == before
