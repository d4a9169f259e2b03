"""Lines of text as rows of cells, and the slips of typing them by hand: bare commas and stray quotes."""

import csv
import io
import re
from pathlib import Path

from divcap.data.matching import has_media_extension
from divcap.data.parsers.collector import Collector
from divcap.data.parsers.fields import layout_of
from divcap.data.records import SPLIT_OF_NAME
from divcap.data.text_files import MAX_FILE_BYTES
from divcap.errors import InputError

# Each row's cells, with the number of the line that it starts on.
Rows = list[tuple[int, list[str]]]

# Prose has a space after its commas, and a program's tables have none.
_TIGHT_DELIMITER = re.compile(r"[,;|](?!\d{3}\b)[^\s,;|]|\t\S")
_SENTENCE = re.compile(r"\w\w+ \w+ \w|\w \w+ \w\w")


def filled(cells: list[str]) -> list[str]:
    """The cells without the blank ones at the end."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def is_comment(line: str) -> bool:
    """`# ` starts a comment, unless the line has the shape of a row, as with the id `# 1 intro`."""
    if not line.lstrip('" ').startswith("#"):
        return False
    first = re.split("[,;|\t]", line)[0].strip('" ')
    if first == "#":
        return not line.strip('#" ,;|\t')
    return first.startswith("# ") and not has_media_extension(first) and not _TIGHT_DELIMITER.search(line)


def parse(path: Path, lines: list[str], first: int, delimiter: str, collector: Collector) -> Rows:
    """The rows from `lines[first]` on that are neither blank nor, after that one, comments."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    reader = csv.reader(
        io.StringIO("\n".join(lines[first:])), delimiter=delimiter, strict=True, skipinitialspace=True
    )
    parsed: Rows = []
    line = first + 1
    try:
        for cells in reader:
            parsed.append((line, cells))
            line = first + reader.line_num + 1
    except csv.Error as error:
        if delimiter != "\t":
            cause = 'a double quote is not closed, or has text after it; write a quote inside quotes as ""'
            raise InputError(path, cause, line) from error
        # Most programs write TSV without quoting, so a caption may simply start with a quote.
        parsed = [(number, raw.split("\t")) for number, raw in enumerate(lines[first:], first + 1)]
    is_spaced = f"{delimiter} " in lines[first] and not _TIGHT_DELIMITER.search(lines[first])
    rows: Rows = []
    for line, cells in parsed:
        if line > first + 1 and is_comment(lines[line - 1]):
            if len(filled(cells)) > 1 and (is_spaced or re.match(r"# \d", cells[0])):
                collector.remark(f"line {line} starts with '# ' and was left out as a comment")
        elif filled(cells):
            rows.append((line, cells))
            if line > first + 1 and cells[0].startswith("# ") and not has_media_extension(cells[0].strip()):
                collector.remark("lines that start with '# ' and have a row's cells were read as rows")
    for line, cells in rows:
        for cell in cells:
            if "\n" in cell and not cell.startswith("["):
                _check_line_breaks(path, line, cell, delimiter, is_spaced, collector)
    if delimiter != "\t" and rows:
        _rejoin(rows, lines, delimiter, collector)
        if not is_spaced:
            _check_bare_delimiters(path, rows, lines, delimiter)
    return rows


def _check_line_breaks(
    path: Path, line: int, cell: str, delimiter: str, is_spaced: bool, collector: Collector
) -> None:
    """Two stray quotes make one cell of the rows between them."""
    mark = re.escape(delimiter)
    starts = [rf"[^{mark}]*{mark}(?!\d{{3}}\b)\S", rf"[^\s{mark}]*\d[^\s{mark}]*{mark}"]
    if is_spaced:
        starts.append(rf"\S+{mark} ")
    row_start = re.compile("|".join(starts))
    later = [text for text in cell.split("\n")[1:] if text.strip()]
    alike = [text for text in later if row_start.match(text)]
    cause = f"the quoted caption on line {line} runs over lines that look like rows"
    if alike == later and any(_SENTENCE.search(text) for text in alike):
        raise InputError(path, f'{cause}; close its stray quote, or write a quote inside quotes as ""', line)
    if alike:
        collector.remark(f"{cause}; is a quote stray?")


def _rejoin(rows: Rows, lines: list[str], delimiter: str, collector: Collector) -> None:
    """Mend captions typed into the last column with a bare comma, which has a space after it."""
    header = filled(rows[0][1])
    named = layout_of(tuple(header)).captions
    if named and named != (header[-1],):
        return
    width = len(header) if named else 2
    for line, cells in rows:
        raw = lines[line - 1].split(delimiter)
        if len(raw) == len(cells) > width and all(part.startswith(" ") for part in raw[width:]):
            cells[width - 1 :] = [delimiter.join(raw[width - 1 :])]
            collector.remark(f"an unquoted {delimiter!r} followed by a space was read as part of a caption")


def _check_bare_delimiters(path: Path, rows: Rows, lines: list[str], delimiter: str) -> None:
    """Elsewhere such a comma moves the rest of the text into the next column, which may well have room."""
    header = rows[0][1]
    layout = layout_of(tuple(header))
    if not (layout.ids or layout.captions):
        return
    texts = [header.index(key) for key in (*layout.captions, *layout.other_texts)]
    for line, cells in rows[1:]:
        if f"{delimiter} " not in (text := lines[line - 1]):
            continue
        raw = re.sub(r'"[^"]*"', '""', text).split(delimiter)
        # Too few cells here means that the row was mended, and a space after every delimiter is a style.
        if len(raw) != len(cells) or all(part.startswith(" ") for part in filled(raw)[1:]):
            continue
        for column in range(1, min(len(raw), len(header), max(texts, default=len(raw)) + 2)):
            before = raw[column - 1]
            after = raw[column]
            follows_id = header[column - 1] in layout.ids
            splits_prose = re.search(r'[^\s"]$', before) and re.match(r' [^\s"]', after) and not follows_id
            is_value = after.strip().lower() in SPLIT_OF_NAME or not any(map(str.isalpha, after))
            if splits_prose and not is_value:
                cause = (
                    f"the unquoted {delimiter!r} before {after.strip()[:40]!r} would cut the text short; "
                    f"put the text in double quotes or, if a new cell starts there, remove the space"
                )
                raise InputError(path, cause, line)
