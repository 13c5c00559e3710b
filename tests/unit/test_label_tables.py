"""Tables as people save them."""

import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ichtriage.datasets.label_table import Column, Headings
from ichtriage.errors import IchtriageError
from ichtriage.spreadsheets import Identifier, as_text, identifier_in, write_rows


def read(path, **names):
    headings = Headings(**names)
    return headings.rows(headings.read(path, [Column.ACCESSION]))


def labels_of(rows):
    return {row.accession: row.labels[0] for row in rows}


@pytest.fixture
def table(tmp_path):
    def table(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_text(text, encoding)
        return tmp_path / "table.csv"

    return table


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Export")
    for row in (
        [],
        [None, "Head CT, 2025"],
        [None, "Acc. No.", "ICH?"],
        [None, 12345, True],
        [None, "00777", 0],
        [None, 123456789012345, "yes"],
        [None, 1234567890123456, None],
    ):
        sheet.append(row)
    workbook.save(tmp_path / "table.xlsx")
    *exact, rounded = read(tmp_path / "table.xlsx")
    assert labels_of(exact) == {"12345": 1, "00777": 0, "123456789012345": 1}
    assert exact[0].line == 4
    assert rounded.has_lost_digits and not any(row.has_lost_digits for row in exact)


def test_a_broken_workbook_is_named(tmp_path):
    (tmp_path / "table.xlsx").write_text("accession,ich\n1,1")
    with pytest.raises(IchtriageError, match=r"table\.xlsx is not a readable workbook"):
        read(tmp_path / "table.xlsx")


def test_a_table_with_a_title_semicolons_and_subtypes(table):
    text = "My labels\r\n\r\nAccession Number;ICH;SDH\r\n1;TRUE;1\r\n;;\r\n002; no ;\r\n3;;\r\n"
    rows = read(table(text, "utf-16"))
    assert [row.labels for row in rows] == [(1, -1, -1, -1, -1, 1), (0,) * 6, (-1,) * 6]


def test_labels_outrank_reports_unless_the_reports_are_named_or_there_are_none(table):
    both = table("accession,label,Report Text\nA,0,Acute subdural haematoma.\nB,,Normal head CT.")
    assert labels_of(read(both)) == {"A": 0, "B": -1}
    assert labels_of(read(both, report="report text")) == {"A": 1, "B": 0}
    assert labels_of(read(table("accession,ich,report\nB,,Normal head CT."))) == {"B": 0}


def test_a_report_may_have_a_column_for_each_section(table):
    text = "accession,Findings,Impression\nA,The ventricles are small.,Acute subdural haematoma."
    (row,) = read(table(text))
    assert row.labels[0] == 1
    assert row.labelled_by == "report text"


def test_a_column_that_was_named_must_be_there(table):
    with pytest.raises(IchtriageError, match="'Befund'"):
        read(table("accession,report\nA,Normal."), report="Befund")


@pytest.mark.parametrize("cell", ["12345", " 12345 ", "12345.0", "12,345", "'12345", '="12345"'])
def test_what_a_spreadsheet_adds_to_a_number_is_taken_off(cell):
    assert identifier_in(cell) == "12345"


@pytest.mark.parametrize("accession", ["00012345", "123456789012", "12E3", "12-3"])
def test_an_identifier_that_looks_like_a_number_is_written_as_text(accession):
    out = io.StringIO()
    write_rows(out, [[Identifier(accession), Identifier("A1"), 7]])
    assert out.getvalue() == f'"=""{accession}""",A1,7\n'


@given(st.text('0123456789E-=+@"A(', min_size=1, max_size=16))
def test_an_identifier_is_read_back_as_it_was_and_is_never_code(accession):
    cell = as_text(Identifier(accession))
    assert identifier_in(cell) == accession
    assert not cell.startswith("=") or set(cell[2:-1]) <= set("0123456789E-")
