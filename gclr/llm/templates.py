"""A command's prompt templates: ours, unless the user's folder has a file of the same name."""

from pathlib import Path

from gclr.errors import GclrError
from gclr.llm.prompt import Templates


def load_templates(built_in: Path, folder: Path | None) -> Templates:
    if folder is None:
        return Templates(built_in)
    known = sorted(path.name for path in built_in.glob("*.jinja"))
    found = sorted(path.name for path in folder.glob("*.jinja"))
    if strangers := [name for name in found if name not in known]:
        raise GclrError(f"{folder / strangers[0]} replaces no template; the names are {', '.join(known)}.")
    if not found:
        raise GclrError(f"{folder} holds no prompt template; the names are {', '.join(known)}.")
    templates = Templates(folder, built_in)
    for name in found:
        templates.check(name.removesuffix(".jinja"))
    return templates
