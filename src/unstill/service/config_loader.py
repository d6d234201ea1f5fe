"""Reads and validates the configuration. Every error names the key that is wrong."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from unstill.analytics.lines import Line, parse_lines
from unstill.classification.labels import LABELS
from unstill.core.atomic_files import PathLike, validate_output_directory
from unstill.core.errors import UsageError
from unstill.core.timecode import parse_time
from unstill.core.toml_reader import read_toml
from unstill.events.settings import ScanSettings
from unstill.models.parameters import format_suggestion
from unstill.models.registry import create_from_spec
from unstill.service.config import (
    AppriseConfig,
    ByteCount,
    CameraConfig,
    CameraOptions,
    CommandConfig,
    MqttConfig,
    RetentionConfig,
    Seconds,
    ServerConfig,
    ServiceConfig,
    SinkConfig,
    WebhookConfig,
    create_slug,
)
from unstill.tracking.zones import Zone, parse_zones
from unstill.video.sources import is_url

type ConfigSource = PathLike | Sequence[PathLike] | Mapping[str, Any]

_SINK_TYPES: dict[str, type[SinkConfig]] = {
    "webhooks": WebhookConfig,
    "mqtt": MqttConfig,
    "apprise": AppriseConfig,
    "commands": CommandConfig,
}
_SCAN_KEYS = [field.name for field in fields(ScanSettings)]
_CAMERA_KEYS = [*CameraOptions.__struct_fields__, "lines", *_SCAN_KEYS]
_DEFAULTABLE_KEYS = [key for key in _CAMERA_KEYS if key not in ("name", "url", "substream")]
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)


def load_config(
    source: ConfigSource, *, directory: PathLike | None = None, host: str | None = None, port: int | None = None
) -> ServiceConfig:
    """Return the configuration in a TOML file, a mapping or a list of camera URLs. Keyword arguments override it."""
    if isinstance(source, Mapping):
        config = _parse_document(source, Path.cwd())
    else:
        names = [source] if isinstance(source, str | os.PathLike) else list(source)
        if names and all(map(is_url, names)):
            config = _parse_document({"cameras": _create_camera_tables(map(str, names))}, Path.cwd())
        elif len(names) == 1:
            path = Path(names[0])
            document = read_toml(path)
            with _prefix_errors(f"In {path}"):
                config = _parse_document(document, path.absolute().parent)
        else:
            raise UsageError("Give one TOML file, or one or more camera URLs.")
    overrides = {key: value for key, value in {"host": host, "port": port}.items() if value is not None}
    server = _convert_table(msgspec.structs.asdict(config.server) | overrides, ServerConfig, "server")
    return replace(config, server=server, directory=validate_output_directory(directory or config.directory).absolute())


def _create_camera_tables(urls: Iterable[str]) -> list[dict[str, str]]:
    urls = list(urls)
    return [{"name": f"camera{number}" if urls[1:] else "camera", "url": url} for number, url in enumerate(urls, 1)]


def _parse_document(document: Mapping[str, Any], base_directory: Path) -> ServiceConfig:
    known_keys = ["directory", "server", "retention", "cameras", *_SINK_TYPES, *_DEFAULTABLE_KEYS]
    document = _normalise_keys(_expand_variables(document, ""), known_keys, "")
    defaults = {key: value for key, value in document.items() if key in _DEFAULTABLE_KEYS}
    cameras = [
        _parse_camera(defaults | _normalise_keys(table, _CAMERA_KEYS, key), key, base_directory)
        for key, table in _list_tables(document, "cameras")
    ]
    if not cameras:
        raise UsageError("cameras: none is given. Add a [[cameras]] table with a name and a url.")
    names = [camera.options.name for camera in cameras]
    slugs = [create_slug(name) for name in names]
    for index, slug in enumerate(slugs):
        if (first_index := slugs.index(slug)) < index:
            raise UsageError(f"cameras[{index}].name: {names[index]!r} conflicts with {names[first_index]!r}.")
    sinks = {
        key: _parse_sink(table, sink_type, key, cameras, base_directory)
        for section, sink_type in _SINK_TYPES.items()
        for key, table in _list_tables(document, section)
    }
    directory = document.get("directory", "recordings")
    if not directory or not isinstance(directory, str | os.PathLike):
        raise UsageError(f"directory: expected a path, got {directory!r}.")
    return ServiceConfig(
        base_directory / validate_output_directory(directory).expanduser(),
        _convert_table(document.get("server", {}), ServerConfig, "server"),
        _convert_table(document.get("retention", {}), RetentionConfig, "retention"),
        cameras,
        sinks,
    )


def _parse_camera(table: dict[str, Any], key: str, base_directory: Path) -> CameraConfig:
    option_values = {name: value for name, value in table.items() if name in CameraOptions.__struct_fields__}
    options = _convert_table(option_values, CameraOptions, key)
    for name, url in [("url", options.url), ("substream", options.substream)]:
        if url is not None and not is_url(url):
            raise UsageError(f"{key}.{name}: expected a URL such as rtsp://HOST/PATH. For a file, use unstill scan.")
    with _prefix_errors(f"{key}.model"):
        create_from_spec(options.model)
    with _prefix_errors(f"{key}.lines"):
        lines = parse_lines(_convert_shapes(table.get("lines", []), Line))
    values = {name: value for name, value in table.items() if name in _SCAN_KEYS}
    for name, noun in [("zones", "zone"), ("exclude", "exclusion")]:
        with _prefix_errors(f"{key}.{name}"):
            zones = parse_zones(_convert_shapes(values.get(name, []), Zone), noun)
            values[name] = [_resolve_zone_file(zone, base_directory) for zone in zones]
    with _prefix_errors(key):
        return CameraConfig(options, ScanSettings.from_names(values), tuple(lines))


def _convert_shapes[T](value: Any, shape_type: type[T]) -> list[T | str]:
    """Convert each table to `shape_type`, and leave text for the shape's own parser."""
    shapes = value if isinstance(value, list | tuple) else [value]
    return [shape if isinstance(shape, str) else msgspec.convert(shape, shape_type) for shape in shapes]


def _resolve_zone_file(zone: Zone, base_directory: Path) -> Zone:
    if not zone.file:
        return zone
    if not (path := base_directory / zone.file).is_file():
        raise UsageError(f"the file {path} does not exist.")
    return msgspec.structs.replace(zone, file=str(path))


def _parse_sink(
    table: Any, sink_type: type[SinkConfig], key: str, cameras: list[CameraConfig], base_directory: Path
) -> SinkConfig:
    sink = _convert_table(table, sink_type, key)
    for name, known_values in [("cameras", [camera.options.name for camera in cameras]), ("labels", LABELS)]:
        for value in getattr(sink, name):
            if value not in known_values:
                raise UsageError(f"{key}.{name}: {value!r} is not known. {format_suggestion(value, known_values)}")
    selected_cameras = [camera for camera in cameras if camera.options.name in (sink.cameras or [camera.options.name])]
    if sink.labels and not any(camera.settings.detect for camera in selected_cameras):
        raise UsageError(f"{key}.labels: no event would have a label. Set detect = true for a camera.")
    if isinstance(sink, WebhookConfig):
        try:
            urlsplit(sink.url).port  # noqa: B018 (the property validates the port)
        except ValueError:
            raise UsageError(f"{key}.url: the host or the port is not valid.") from None
    if isinstance(sink, CommandConfig):
        program, *arguments = sink.command
        if not (path := shutil.which(base_directory / program if os.path.dirname(program) else program)):  # noqa: PTH120
            raise UsageError(f"{key}.command: the program {program!r} does not exist or is not executable.")
        return msgspec.structs.replace(sink, command=(os.fspath(path), *arguments))
    return sink


def _list_tables(document: dict[str, Any], section: str) -> list[tuple[str, Any]]:
    """Return (key, table) for each table of ``[[section]]``, or for a single ``[section]``."""
    tables = document.get(section, [])
    if isinstance(tables, list):
        return [(f"{section}[{index}]", table) for index, table in enumerate(tables)]
    return [(section, tables)]


def _convert_table[T: msgspec.Struct](table: Any, table_type: type[T], key: str) -> T:
    values = _normalise_keys(table, table_type.__struct_fields__, key)
    for name in values.keys() & {"cameras", "zones", "labels", "types"}:
        values[name] = [values[name]] if isinstance(values[name], str) else values[name]
    try:
        return msgspec.convert(values, table_type, strict=False, dec_hook=_parse_quantity)
    except msgspec.ValidationError as error:
        cause, _, location = str(error).partition(" - at `")
        cause = re.sub(r"Expected `str` matching regex .*", "the text is not in the expected format", cause)
        name = location.partition("$")[2].rstrip("`")
        raise UsageError(f"{key}{name}: {cause.rstrip('.')}.") from None


def _parse_quantity(quantity_type: type, value: Any) -> Seconds | ByteCount:
    if quantity_type is Seconds:
        return Seconds(parse_time(value))
    size = _SIZE.fullmatch(str(value).strip())
    # A bare number is refused unless it is 0: `max_size = 50`, read as bytes, would delete every recording.
    if not size or (float(size[1]) and not str(value).strip()[-1].isalpha()):
        raise ValueError(f'expected a size with a unit, such as "50 GB", got {value!r}')
    exponent = "kmgt".index(size[2].lower()) + 1 if size[2] else 0
    return ByteCount(float(size[1]) * (1024 if size[3] else 1000) ** exponent)


def _normalise_keys(table: Any, known_keys: Sequence[str], key: str) -> dict[str, Any]:
    """Return the table with keys such as ``Min-Length`` spelt ``min_length``. Raise for an unknown key."""
    if not isinstance(table, Mapping):
        raise UsageError(f"{key}: expected a table, got {type(table).__name__}.")
    values: dict[str, Any] = {}
    for given_name, value in table.items():
        name, full_key = given_name.lower().replace("-", "_"), f"{key}.{given_name}".lstrip(".")
        if name not in known_keys:
            raise UsageError(f"{full_key}: unknown key. {format_suggestion(name, known_keys)}")
        if name in values:
            raise UsageError(f"{full_key}: the key is set twice.")
        values[name] = value
    return values


def _expand_variables(value: Any, key: str) -> Any:
    """Replace ``${NAME}`` in all text with the environment variable. ``$${NAME}`` stays as ``${NAME}``."""
    if isinstance(value, Mapping):
        return {name: _expand_variables(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_expand_variables(item, f"{key}[{index}]") for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    login = re.match(r"[\w+.-]+://([^/]*)@", value)

    def get_replacement(variable: re.Match[str]) -> str:
        if variable[1]:
            return variable[0][1:]
        if (text := os.environ.get(variable[2])) is None:
            raise UsageError(f"{key}: the environment variable {variable[2]} is not set.")
        # A password may contain "/" or "#", and one variable may hold both the user name and the password.
        return quote(text, safe=":") if login and variable.end() <= login.end() else text

    return _VARIABLE.sub(get_replacement, value)


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except (UsageError, msgspec.ValidationError) as error:
        raise UsageError(f"{prefix}: {error}") from None
