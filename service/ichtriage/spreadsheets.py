"""Reads and writes tables as spreadsheet programs save and open them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from ichtriage import limits
from ichtriage.errors import IchtriageError

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 30
MAX_CELL_CHARACTERS = 1_000_000
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]


def column_key(heading: str) -> str:
    """`Accession Number`, `accession_number` and `AccessionNumber` are one column."""
    return re.sub(r"[\W_]+", "", heading).casefold()


@dataclass(frozen=True)
class Table:
    path: Path
    headings: list[str]
    rows: list[tuple[int, list[str]]]
    """Each with its line number. Empty rows are left out, and short ones are padded."""

    def column(self, *keys: str) -> int | None:
        """The first of `keys` that is there."""
        known = [column_key(heading) for heading in self.headings]
        for key in keys:
            if known.count(key) > 1:
                raise IchtriageError(f"{self.path} has more than one column '{key}'")
            if key in known:
                return known.index(key)
        return None


def read_table(path: Path, is_header: Callable[[set[str]], bool], wanted: str) -> Table:
    """The header is the first row, under any title, whose column keys satisfy `is_header`."""
    if path.stat().st_size > limits.MAX_LABEL_TABLE_BYTES:
        raise IchtriageError(f"{path} is over {limits.MAX_LABEL_TABLE_BYTES // limits.MIB} MiB")
    decoded = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=1).best()
    if decoded is None or "\0" in str(decoded):
        raise IchtriageError(f"{path} is not a text table; save it as CSV")
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    for separator in sorted(SEPARATORS, key=lambda s: -_width(str(decoded), s, is_header)):
        reader = csv.reader(
            io.StringIO(str(decoded), newline=""),
            delimiter=separator,
            skipinitialspace=separator != "\t",
        )
        try:
            for headings in islice(reader, MAX_TITLE_ROWS):
                if is_header(set(map(column_key, headings))):
                    rows = [(reader.line_num, row) for row in reader if "".join(row).strip()]
                    return _table(path, headings, rows)
        except csv.Error as error:
            raise IchtriageError(f"{path}, line {reader.line_num}: {error}") from None
    raise IchtriageError(f"{path} has no header row with {wanted}")


def _width(text: str, separator: str, is_header: Callable[[set[str]], bool]) -> int:
    for line in text[:100_000].splitlines()[:MAX_TITLE_ROWS]:
        if is_header(set(map(column_key, line.split(separator)))):
            return line.count(separator) + 1
    return 0


def _table(path: Path, headings: list[str], rows: list[tuple[int, list[str]]]) -> Table:
    width = len(headings)
    for line, row in rows:
        if "".join(row[width:]).strip():
            raise IchtriageError(
                f"{path}, line {line}: more cells than headings; quote any that holds the separator"
            )
    padded = [(line, (row + [""] * width)[:width]) for line, row in rows]
    # Tables that were pasted together repeat their header.
    return Table(path, [h.strip() for h in headings], [r for r in padded if r[1] != headings])


def as_text(cell: object) -> object:
    """Keep a spreadsheet from running a cell as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell if re.fullmatch(r"[+-]?[\d.,]*", cell.strip()) else f"'{cell}"
    return cell


def write_rows(out: TextIO, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(out, lineterminator="\n").writerows(map(as_text, row) for row in rows)
