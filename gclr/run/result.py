"""What a finished run of any command returns, whether just computed or found in its folder."""

import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from gclr.errors import GclrError
from gclr.io.scratch import ScratchFolder
from gclr.io.storage import reading
from gclr.run.folder import ASSIGNMENTS
from gclr.run.summary import Summary
from gclr.settings.locations import Location, locate

_IN_MEMORY_BYTES = 2**23


class Result:
    """It can stand wherever a run's folder is expected, even if it was made without `out` and so has none."""

    def __init__(self, summary: Summary, home: Location | ScratchFolder, id_dtype: str | None = None) -> None:
        self.summary, self.codebook = summary.as_dict(), summary.codebook
        self.folder = None if isinstance(home, ScratchFolder) else home
        self.id_dtype = id_dtype
        self._home: Location | ScratchFolder | None = home
        # A copy, which stays as it is when the folder is corrected, replaced or removed.
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        with reading(folder_of(self) / ASSIGNMENTS, in_place=False) as stored:
            shutil.copyfileobj(stored, self._file, _IN_MEMORY_BYTES)

    @cached_property
    def assignments(self) -> pd.DataFrame:
        """A row for each node, in the input's order. It is read when it is first used."""
        return with_ids_as(pq.ParquetFile(self._file).read().to_pandas(), self.id_dtype)

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes without the temporary files."""
        return vars(self) | {"assignments": self.assignments, "_file": None, "_home": self.folder}

    def __repr__(self) -> str:
        facts = f"{self.summary['graph']['nodes']:,} nodes, {len(self.codebook.classes):,} classes"
        return f"Result({self.summary['command']}, {facts}, folder={self.folder})"


Run = str | Path | Result


def home_of(run: Run) -> Location | ScratchFolder:
    if not isinstance(run, Result):
        return locate(run)
    if run._home is None:
        raise GclrError("This result has no files: it was made without `out`, and then pickled or copied.")
    return run._home


def folder_of(run: Run) -> Location:
    return home.path if isinstance(home := home_of(run), ScratchFolder) else home


def with_ids_as(table: pd.DataFrame, dtype: str | None) -> pd.DataFrame:
    """Inside gclr every id is text. A caller who gave whole numbers gets them back."""
    return table if dtype is None else table.astype({"id": dtype})


def id_dtype_of(run: Run) -> str | None:
    return run.id_dtype if isinstance(run, Result) else None
