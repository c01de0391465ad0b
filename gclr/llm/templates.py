"""A command's prompt templates: ours, unless the user's folder has a file of the same name."""

from collections.abc import Iterable
from pathlib import Path

from gclr.errors import GclrError
from gclr.llm.prompt import Templates


def load_templates(built_in: Path, folder: Path | None, *more_built_in: Path) -> Templates:
    if folder is None:
        return Templates(built_in, *more_built_in)
    known = [path.name for each in (built_in, *more_built_in) for path in template_files(each)]
    found = [path.name for path in template_files(folder)]
    if strangers := [name for name in found if name not in known]:
        raise GclrError(f"{folder / strangers[0]} replaces no template; the names are {', '.join(known)}.")
    if not found:
        raise GclrError(f"{folder} holds no prompt template; the names are {', '.join(known)}.")
    templates = Templates(folder, built_in, *more_built_in)
    for name in found:
        templates.check(name.removesuffix(".jinja"))
    return templates


def template_files(folder: Path | None) -> list[Path]:
    return sorted(folder.glob("*.jinja")) if folder else []


def file_contents(files: Iterable[Path]) -> list[tuple[str, str]]:
    """For a run's fingerprint."""
    return [(path.name, path.read_bytes().hex()) for path in files]
