import pytest

from gclr import GclrError
from gclr.run.folder import SUMMARY, RunFolder
from tests.helpers import interrupted_after

NAMES = ("first.txt", "second.txt")


def write(path, fingerprint, overwrite=False, names=NAMES):
    folder = RunFolder(path, fingerprint, names, overwrite)
    with folder.claimed():
        folder.write({name: fingerprint.encode() for name in (SUMMARY, *names)})


def contents(path):
    return {file.name: file.read_text() for file in path.iterdir() if file.is_file()}


def test_another_run_is_replaced_only_when_asked(tmp_path):
    write(tmp_path, "a")
    write(tmp_path, "a")
    with pytest.raises(GclrError, match="--overwrite"):
        write(tmp_path, "b")
    assert set(contents(tmp_path).values()) == {"a"}
    write(tmp_path, "b", overwrite=True, names=("third.txt",))
    assert contents(tmp_path) == {"third.txt": "b", SUMMARY: "b"}


def test_the_users_own_files_stay(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(GclrError, match="not a gclr run"):
        write(tmp_path, "a")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    write(tmp_path, "a", overwrite=True)
    assert contents(tmp_path)["notes.txt"] == "mine"


@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_file_under_our_name_is_never_replaced(tmp_path, earlier_run):
    if earlier_run:
        write(tmp_path, "a")
    (tmp_path / "first.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(GclrError, match=r"first\.txt was edited"):
        write(tmp_path, "b", overwrite=True)
    if earlier_run:
        write(tmp_path, "a")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("renames_allowed", range(5))
def test_a_crash_never_leaves_a_summary_over_mixed_files(tmp_path, renames_allowed):
    write(tmp_path, "a")
    with interrupted_after(renames_allowed):
        write(tmp_path, "b", overwrite=True)
    assert SUMMARY not in contents(tmp_path) or len(set(contents(tmp_path).values())) == 1
    write(tmp_path, "b", overwrite=True)
    assert contents(tmp_path) == dict.fromkeys((*NAMES, SUMMARY), "b")


def test_two_runs_cannot_share_a_folder(tmp_path):
    with RunFolder(tmp_path, "a", NAMES, False).claimed(), pytest.raises(GclrError, match="Another gclr run"):
        write(tmp_path, "a")
