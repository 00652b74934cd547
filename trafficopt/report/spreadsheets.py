"""Encodes tables as CSV and XLSX, so that no text is interpreted as a formula."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._write_only import WriteOnlyWorksheet

from trafficopt.results.records import StepMeasurement

CellValue = str | float | bool | None
Row = Mapping[str, CellValue]

CHANGE_COLUMNS = ("before", "after", "change_pct", "ci95_low_pct", "ci95_high_pct")
_INVALID_XML_PATTERN = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_MAX_COLUMN_WIDTH = 50  # characters


def build_measurement_columns(measurement: StepMeasurement | None) -> dict[str, CellValue]:
    """Return an edit's columns `measured_*`. Without a `measurement`, the texts are empty and the numbers None."""
    number_fields = "change_h", "standard_error_h", "change_pct", "standard_error_pct", "seed_count"
    return {
        **{f"measured_{name}": round(getattr(measurement, name), 4) if measurement else None for name in number_fields},
        **{f"measured_{name}": getattr(measurement, name, "") for name in ("kpi", "model")},
        "measured_edits": " ".join(map(str, measurement.edit_numbers)) if measurement else "",
    }


def encode_csv(rows: Sequence[Row]) -> bytes:
    """Return `rows` as CSV in UTF-8. The first row must have every column."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(rows[0]))
    writer.writeheader()
    writer.writerows({column: _format_csv_cell(value) for column, value in row.items()} for row in rows)
    return encode_csv_text(buffer.getvalue())


def encode_csv_text(text: str) -> bytes:
    """Return `text` in UTF-8. Unless it is ASCII it gets a byte order mark, without which Excel misreads accents."""
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def encode_xlsx(tables: Mapping[str, Sequence[Row]]) -> bytes:
    """Return a workbook with a sheet for each non-empty table. The first row of each must have every column."""
    workbook, buffer = Workbook(write_only=True), io.BytesIO()
    for title, rows in tables.items():
        if rows:
            _fill_sheet(workbook.create_sheet(title), rows)
    workbook.save(buffer)
    return buffer.getvalue()


def escape_csv_text(value: str) -> str:
    """Return `value` without control characters, and with a leading apostrophe if it could be read as a formula."""
    text = _INVALID_XML_PATTERN.sub(" ", value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _format_csv_cell(value: CellValue) -> CellValue:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return escape_csv_text(value)
    return f"{value:z.4f}" if isinstance(value, float) else value


def _fill_sheet(sheet: WriteOnlyWorksheet, rows: Sequence[Row]) -> None:
    columns = list(rows[0])
    for index, column in enumerate(columns, 1):
        max_length = max(len(value) for value in (column, *(row.get(column) for row in rows)) if isinstance(value, str))
        sheet.column_dimensions[get_column_letter(index)].width = min(max_length + 4, _MAX_COLUMN_WIDTH)
    sheet.freeze_panes = "B2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(columns))}{len(rows) + 1}"
    header = [WriteOnlyCell(sheet, column) for column in columns]
    for cell in header:
        cell.font = Font(bold=True)
    sheet.append(header)
    for row in rows:
        sheet.append([_build_xlsx_cell(sheet, row.get(column)) for column in columns])


def _build_xlsx_cell(sheet: WriteOnlyWorksheet, value: CellValue) -> Cell | CellValue:
    if not isinstance(value, str):
        return round(value, 4) if isinstance(value, float) else value
    cell = WriteOnlyCell(sheet, _INVALID_XML_PATTERN.sub(" ", value))
    if cell.data_type != "s":  # openpyxl interprets "=1+1" as a formula and "#N/A" as an error
        cell.data_type, cell.quotePrefix = "s", True
    return cell if value else None
