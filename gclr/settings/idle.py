"""Settings that were given, and that the others leave without effect."""

from collections.abc import Iterator

from gclr.settings.label import LabelSettings
from gclr.settings.shared import RunSettings

_OF_OWN_ENGINES = "backend dtype tensor_parallel pipeline_parallel gpu_memory"
_OF_ENDPOINTS = "concurrency token_cap timeout_seconds"
_OF_MODELS = (
    "about language templates context_tokens document_characters model_version endpoint batch request_fields "
    "prompt abstain reason linked_documents refine_names context hops neighbours reasoning example temperature "
    "shortlist steps instructions"
)


def idle_settings(settings: RunSettings) -> Iterator[str]:
    """A sentence for each cause."""
    has_model, has_table = settings.uses_model, getattr(settings, "answers", None) is not None
    is_label = isinstance(settings, LabelSettings)
    context = "" if getattr(settings, "method", None) == "discovery" else " context_tokens"
    causes = {
        "no model is used": (not has_model, f"{_OF_MODELS} {_OF_OWN_ENGINES} {_OF_ENDPOINTS}"),
        "the table answers in its place": (is_label and has_table and str(settings.model).lower() != "none", "model"),
        "nobody is asked": (not has_model and not has_table and settings.budget != 0, "budget rounds trust"),
        "label writes no names": (has_model and is_label, "language"),
        "gclr does not load the model": (has_model and settings.is_hosted, _OF_OWN_ENGINES + context),
        "the model is not hosted": (not settings.is_hosted, "documents_per_call"),
        "the method is discovery": (
            getattr(settings, "method", None) == "discovery" and has_model,
            "prompt abstain reason linked_documents",
        ),
        "there is no endpoint": (
            has_model and not settings.endpoint,
            _OF_ENDPOINTS if settings.batch else f"{_OF_ENDPOINTS} request_fields",
        ),
    }
    usual = {name: field.default for name, field in type(settings).model_fields.items()}
    usual |= settings.paper_preset if settings.preset == "paper" else {}
    for cause, (holds, names) in causes.items():
        if given := [
            name for name in names.split() if holds and name in usual and getattr(settings, name) != usual[name]
        ]:
            yield f"{', '.join(given)} {'have' if len(given) > 1 else 'has'} no effect, since {cause}."
