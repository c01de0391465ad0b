"""Pin a model's name to one revision without loading it, so that caches can tell revisions apart."""

from pathlib import Path

from gclr.errors import GclrError, first_line
from gclr.io.caches import content_key


def resolve_model(name: str, role: str) -> tuple[str, str]:
    """The name to load and its revision. A model that is already downloaded needs no network."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise GclrError(f"The folder {folder} is no {role}: it has no config.json.")
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        stamps = [(str(path.relative_to(folder)), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        return str(folder.resolve()), content_key(stamps)
    import huggingface_hub

    try:
        config = huggingface_hub.try_to_load_from_cache(name, "config.json")
        if not isinstance(config, str):
            config = huggingface_hub.hf_hub_download(name, "config.json")
    except Exception as error:  # the hub's client raises errors of several unrelated families
        raise GclrError(
            f"Unknown {role} '{name}': it is not a folder, and Hugging Face does not serve it ({first_line(error)})"
        ) from error
    return name, Path(config).parent.name
