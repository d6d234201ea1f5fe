"""A scan's HTML page, and the JSON and CSV files beside it."""

from pathlib import Path

import msgspec

from unstill.core.atomic_files import open_text_output
from unstill.events.records import ScanResult
from unstill.events.settings import ScanSettings
from unstill.report.page import write_page
from unstill.report.scan_rows import CSV_COLUMNS, create_flat_row
from unstill.report.tables import to_json, write_csv
from unstill.tracking.zones import parse_zones


def write_scan_report(result: ScanResult, settings: ScanSettings, directory: Path) -> None:
    """The page embeds its data, since a browser does not let a local page read other files."""
    document = msgspec.to_builtins(result)
    with open_text_output(directory / "events.json") as file:
        file.write(to_json(document))
    with open_text_output(directory / "events.csv") as file:
        items = (item for file_result in result.files for item in (*file_result.events, file_result))
        write_csv(map(create_flat_row, items), CSV_COLUMNS, file)  # type: ignore[arg-type]
    shapes = {"zones": parse_zones(settings.zones), "exclude": parse_zones(settings.exclude, "exclusion")}
    data = document | msgspec.to_builtins(shapes)
    write_page(directory / "index.html", "scan.html", result=result, rate=settings.rate, data=data)
