"""Opens CSV, Parquet and Excel files, and hands out their cells in blocks of bounded size."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from monitor.errors import UserError
from monitor.offline.dialect import Dialect
from monitor.offline.header import Heading, find_header, headings

BLOCK = 1 << 20
"""Characters read at a time, and so the longest line."""
HEAD = 200
"""Lines in which the header must lie."""
MOST_COLUMNS = 4096

Opened: TypeAlias = tuple[IO[str], Callable[[], float]]
"""A file's text, and a function that gives the share of it that has been read."""
Cells: TypeAlias = Any
"""One column of a block, as an Arrow array: text, or Parquet's own type."""


class Block(NamedTuple):
    columns: list[Cells]
    rows: NDArray[np.int64]
    """Each row's number in the file, for messages."""
    progress: float
    """The share of the file that has been read."""


class BadCell(Exception):
    """A cell that stops the reading. Whoever knows the column and the row adds them."""

    def __init__(self, index: int | np.integer, problem: str) -> None:
        super().__init__(problem)
        self.index = index


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with a file into one message that starts with its name."""
    try:
        yield
    except UnicodeError:
        raise UserError(
            f"{path}: this is not UTF-8 text; name its encoding, such as --encoding cp1252"
        ) from None
    except (UserError, EOFError, csv.Error, gzip.BadGzipFile, zlib.error, pa.ArrowException) as e:
        raise UserError(f"{path}: {e}") from None


def open_sheet(path: Path, dialect: Dialect) -> "Text | Parquet":
    if path.exists() and not path.is_file():
        raise UserError("a table must be a file, because it is read more than once")
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return Parquet(path)
    return (Workbook if suffix in (".xlsx", ".xlsm", ".xls", ".ods") else Text)(path, dialect)


@contextmanager
def open_text(path: Path, encoding: str | None = None, errors: str = "strict") -> Iterator[Opened]:
    size = path.stat().st_size
    with path.open("rb") as raw:
        content: Any = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
        encoding = encoding or json.detect_encoding(content.read(4))  # by its byte-order mark
        content.seek(0)
        with io.TextIOWrapper(content, encoding, errors) as text:
            yield text, lambda: raw.tell() / size


class Text:
    """Delimited text."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self._path, self._encoding = path, dialect.encoding
        with self._open() as (text, _):
            head = list(islice(io.StringIO(self._read(text)), HEAD + (dialect.header_row or 0)))
        self._header = find_header(head, dialect.delimiter, dialect.header_row)
        self.headings: list[Heading] = self._header.headings
        if len(self.headings) > MOST_COLUMNS:
            raise UserError(f"there are over {MOST_COLUMNS} columns")
        self.usual_decimal = {",": ".", "\t": ".", " ": ".", ";": ","}.get(self._header.delimiter)

    def blocks(self) -> Iterator[Block]:
        with self._open() as (text, progress):
            row = 1 + sum(1 for _ in islice(text, self._header.lines))
            while content := self._read(text):
                columns = self._split_evenly(content) or self._split_raggedly(content, row)
                yield Block(columns, row + np.arange(len(columns[0])), progress())
                row += len(columns[0])

    def _open(self) -> AbstractContextManager[Opened]:
        return open_text(self._path, self._encoding)

    def _read(self, text: IO[str]) -> str:
        """Whole lines, which do not end inside a quoted cell."""
        content = text.read(BLOCK)
        for _ in range(HEAD):
            line = text.readline(BLOCK)
            if len(line) == BLOCK:
                raise UserError(f"a line is longer than {BLOCK:,} characters")
            content += line
            if '"' not in content or content.count('"') % 2 == 0:
                break
        return content if content[-1:] in "\n" else content + "\n"

    def _split_evenly(self, content: str) -> list[Cells] | None:
        """The fast way, for lines that all have a cell for each heading."""
        names = [str(number) for number in range(len(self.headings))]
        data = content.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data), column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._header.delimiter, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        # Fewer rows than lines could be an unclosed quote that swallowed the rest.
        if '"' in content and len(table) < content.count("\n"):
            return None
        return [column.chunk(0) for column in table.combine_chunks().columns]

    def _split_raggedly(self, content: str, first_row: int) -> list[Cells]:
        width = len(self.headings)
        rows: list[list[str]] = []
        try:
            for row in csv.reader(
                io.StringIO(content), delimiter=self._header.delimiter, strict=True
            ):
                if "".join(row[width:]).strip() and not row[0].startswith("#"):
                    raise csv.Error(
                        f"{len(row)} cells under {width} headings; quote cells that hold the "
                        "delimiter, or pass --delimiter or --header-row"
                    )
                rows.append(row[:width] + [""] * (width - len(row)))
        except csv.Error as error:
            problem = str(error).replace("unexpected end of data", "a quote is never closed")
            raise UserError(f"row {first_row + len(rows)}: {problem}") from None
        return [
            pa.array([c or None for c in cells], pa.string()) for cells in zip(*rows, strict=True)
        ]


class Workbook(Text):
    """One sheet of a spreadsheet, by default the longest, read as the CSV that it would save to."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        try:
            from python_calamine import CalamineError, CalamineWorkbook
        except ImportError:
            raise UserError(
                'spreadsheets need an extra: run pip install ".[excel]" in the project\'s folder'
            ) from None
        try:
            with path.open("rb") as file:
                book = CalamineWorkbook.from_filelike(file)
            names = [name for name in book.sheet_names if dialect.sheet in (None, name)]
            if not names:
                raise UserError(f"--sheet must be one of {book.sheet_names}")
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            sheet = max(sheets, key=lambda sheet: sheet.height)
        except CalamineError as error:
            raise UserError(f"this is not a readable spreadsheet ({error})") from None
        self.chosen = sheet.name if len(names) > 1 else None
        saved = io.StringIO()
        csv.writer(saved, lineterminator="\n").writerows(
            [str(cell).removesuffix(".0") if isinstance(cell, float) else cell for cell in row]
            for row in sheet.to_python(skip_empty_area=False)
        )
        self._saved = saved.getvalue().encode()
        super().__init__(path, Dialect(delimiter=",", header_row=dialect.header_row))

    def _open(self) -> AbstractContextManager[Opened]:
        raw = io.BytesIO(self._saved)
        return nullcontext((io.TextIOWrapper(raw, "utf-8"), lambda: raw.tell() / len(self._saved)))


class Parquet:
    usual_decimal = "."

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        self._file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        self.headings = headings(self._file.schema_arrow.names)

    def blocks(self) -> Iterator[Block]:
        done, size = 0, max(256, BLOCK // 8 // len(self.headings))
        for batch in self._file.iter_batches(size, use_threads=False):
            rows = done + 1 + np.arange(len(batch))
            done += len(batch)
            yield Block(list(map(_plain, batch.columns)), rows, done / self._file.metadata.num_rows)


def _plain(cells: Cells) -> Cells:
    """Numbers and timestamps stay as they are, lists and the like are blank, the rest is text."""
    kind = cells.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_timestamp(kind):
        return cells
    if pa.types.is_nested(kind) or pa.types.is_binary(kind):
        return pa.nulls(len(cells), pa.string())
    return cells.cast(pa.string())


def distinct(cells: Cells) -> tuple[list[str], NDArray[np.int32]]:
    """A column's different texts, stripped, and each cell's index among them."""
    encoded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    return [text.strip() for text in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()
