"""`gclr export`, and what the report opens with."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import gclr
from gclr.report.breakdown import Breakdown, columns_of
from tests.helpers import TOPICS, topic_tables

NODES = topic_tables()[0]
TABLE = pd.DataFrame(
    {
        "Key": NODES.id,
        "Body": NODES.text,
        "=note": ["=1+1", "{=SUM(A1)}", "http://example.org", "-5", "Müller, 北京\nagain", None] * 10,
        "amount": pd.array([1, None, 12345678901234567] * 20, "Int64"),
    }
)
OPTIONS = {"codebook": list(TOPICS), "encoder": "tfidf", "model": "none"}


@pytest.fixture(scope="module")
def run():
    return gclr.label(TABLE, id_column="Key", text_columns="Body", **OPTIONS)


def test_the_users_columns_come_back_with_the_labels_in_any_order(run, tmp_path):
    table = TABLE.sample(frac=1, random_state=0).reset_index(drop=True)
    gclr.export(run, table, out=tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet", dtype_backend="numpy_nullable")
    assert list(written) == [*TABLE, "label", "confidence", "novelty", "source"]
    assert written.amount.equals(table.amount)
    assert written.label.tolist() == NODES.set_index("id").label[table.Key].tolist()
    with pytest.raises(gclr.GclrError, match="is there already"):
        gclr.export(run, table, out=tmp_path / "out.parquet")


def test_text_stays_text_in_spreadsheets(run, tmp_path):
    for ending in ("csv", "xlsx"):
        gclr.export(run, TABLE, out=tmp_path / f"out.{ending}")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    assert [cell.value for cell in sheet["C"][:7]] == ["=note", *TABLE["=note"][:5], None]
    assert [sheet[place].value for place in ("A2", "D2", "D4")] == ["000", 1, "12345678901234567"]
    written = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert written["'=note"][:5].tolist() == ["'=1+1", *TABLE["=note"][1:5]]
    assert written.amount[[0, 2]].tolist() == ["1", "12345678901234567"]


def test_a_column_of_the_users_is_never_replaced(run):
    table = gclr.export(run, TABLE.assign(Label="mine"))
    assert set(table.Label) == {"mine"}
    assert table.gclr_label.equals(run.assignments.label)


def test_a_row_with_another_text_gets_no_label(run):
    table = TABLE.assign(Body=TABLE.Body.mask(TABLE.index == 3, "something new"))
    with pytest.warns(gclr.GclrWarning, match="1 rows have no label"):
        assert gclr.export(run, table).label.isna().tolist() == (TABLE.index == 3).tolist()
    with pytest.raises(gclr.GclrError, match="none of these documents"):
        gclr.export(run, TABLE.assign(Body="other"))


def test_a_text_too_long_for_a_cell_is_refused_and_nothing_is_written(run, tmp_path):
    with pytest.raises(gclr.GclrError, match="Excel cell holds 32,767"):
        gclr.export(run, TABLE.assign(long="x" * 40_000), out=tmp_path / "out.xlsx")
    assert not list(tmp_path.glob("*.xlsx"))


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y %H:%M",
        "%d.%m.%Y",
        "%Y-%m-%dT%H:%M:%S+01:00",
        "%b %d, %Y",
        "%d/%b/%y %I:%M %p",
        "%m/%d/%y",
        "%s",
    ],
)
def test_dates_as_people_write_them_give_the_same_months(form):
    dates = pd.date_range("2025-01-01 12:00", "2025-09-30 12:00")
    written = pd.Series([*(each.strftime(form) for each in dates.to_pydatetime()), None], dtype="str")
    columns = columns_of(Breakdown(written, np.zeros((len(written), 1), int)), 1)
    assert (columns.period, columns.titles[0]) == ("month", "2025-01")
    assert columns.totals.tolist() == dates.month.value_counts().sort_index().tolist()


def test_ambiguous_dates_are_not_guessed_and_other_values_are_counted():
    def columns(values):
        return columns_of(Breakdown(pd.Series(values, dtype="str"), np.zeros((len(values), 1), int)), 1)

    assert "day or the month first" in columns(["01/02/2025", "03/04/2025"]).note
    shops = columns([f"shop {at}" for at in range(20)] + ["shop 3"])
    assert (shops.period, shops.titles[0], shops.titles[-1], shops.totals.sum()) == (None, "shop 3", "(8 others)", 21)


def test_the_report_says_what_grows_and_keeps_that_through_a_correction(tmp_path):
    nodes = topic_tables(100)[0]
    months = np.where(nodes.label == "baking", 10 + nodes.index % 3, 1 + nodes.index % 12)
    run = gclr.label(
        nodes[["id", "text"]].assign(Date=[f"2025-{each:02d}-15" for each in months]), out=tmp_path / "run", **OPTIONS
    )
    page = (run.folder / "report.html").read_text()
    assert "Growing: baking" in page
    assert "300 documents" in page
    gclr.rename(run, "baking", "Bread")
    assert "Growing: Bread" in (run.folder / "report.html").read_text()
    with pytest.raises(gclr.GclrError, match="no column 'shop'"):
        gclr.label(nodes, by="shop", **OPTIONS)


def test_a_workbooks_numbers_and_dates_keep_their_types(tmp_path):
    nodes = topic_tables()[0][["text"]].assign(id=range(60), amount=-1.5, code="007", mixed=[1, "x"] * 30)
    nodes.assign(day=pd.Timestamp("2026-01-02")).to_excel(tmp_path / "in.xlsx", index=False)
    run = gclr.label(tmp_path / "in.xlsx", codebook=list(TOPICS), model="none", encoder="tfidf")
    gclr.export(run, tmp_path / "in.xlsx", out=tmp_path / "out.xlsx")
    cells = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1]
    assert cells[1:7] == (0, -1.5, "007", "1", pd.Timestamp("2026-01-02"), "football")


def test_an_export_with_several_labels_is_not_taken_for_single_ones():
    nodes = topic_tables()[0][["id", "text"]]
    run = gclr.label(nodes, codebook=list(TOPICS), multi_label=True, model="none", encoder="tfidf")
    with pytest.raises(gclr.GclrError, match="both label and labels"):
        gclr.correct(run, gclr.export(run, nodes))
    with pytest.raises(gclr.GclrError, match="no name may hold it"):
        gclr.rename(run, 0, "oil|gas")
