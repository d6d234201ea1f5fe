"""No credential in a URL reaches a name, an error message or a log record."""

from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

from unstill import UsageError
from unstill.core.redaction import get_logger, redact_text, redact_url

SECRET_URLS = [
    "rtsp://me:SECRET@cam/1",
    "rtsp://me:SEC@RET@cam/1",
    "rtsp://me:SEC/RET#?@cam/1",
    "rtsp://me:SEC RET@cam/1",
    "rtsp://me:123/SECRET@cam/1",
    "rtsp://me@home.example:SECRET@cam/1",
    "rtsp://me:SECRET",
    "http://me:SECRETkey=@cam/live",
    "https://SECRET@cam/live",
    "http://cam/video.cgi?user=me&loginpw=SECRET&channel=1",
    "http://cam/video.cgi?pwd=SEC&RET=1",
    "http://cam:80/video.cgi?user=me&pwd=SEC@RET",
    "http://cam/video#SECRET",
    "rtsp://cam:554/user=admin_password=SEC/RET_channel=1",
    "rtsps://nvr:7441/a1SECRETb2c3d4e5?enableSrtp",
    "rtsp://me:SECRET@[::1]:554/1",
    "me:SECRET@192.168.1.9/live",
    "rtsp//me:SECRET@cam/live",
    "plate:plate=http://me:SECRET@cam/a.png",
]


@pytest.mark.parametrize("url", SECRET_URLS)
@pytest.mark.parametrize("convert", [str, Path, PureWindowsPath, lambda url: Path(url).absolute()])
def test_credentials_are_removed_from_names_and_messages(url, convert):
    source = convert(url)
    for output in redact_url(source), str(UsageError(f"Cannot read '{source}': timeout.")):
        assert "SEC" not in output
        assert "RET" not in output
        assert redact_text(output) == output


def test_unknown_schemes_show_no_host():
    assert redact_url("tgram://SECRET/123") == "tgram://***"


def test_random_passwords_are_removed():
    rng = np.random.default_rng(0)
    for _ in range(500):
        password = "".join(rng.choice(list("QZ1:/\\?#@&=;%.,'\"[]()*"), rng.integers(1, 12)))
        for url in f"rtsp://me:{password}@cam:554/live?channel=1", f"http://cam:80/live?pw={password}":
            assert not {"Q", "Z"} & set(redact_url(url) + redact_text(f"At {url}, failed.")), url


@pytest.mark.parametrize(
    "name",
    [
        "rtsp://192.168.1.9:554/cam/realmonitor?channel=2&subtype=0",
        "rtsp://nvr/h264Preview_01_main",
        "https://example.org/clips/door_20240101T120000Z.mp4",
        "C:\\clips\\me@home.mp4",
        "clips/12:30:00.mp4",
        "-",
    ],
)
def test_names_without_credentials_are_unchanged(name):
    assert redact_url(name) == name
    assert redact_text(f"Cannot read {name}: ask me@home.") == f"Cannot read {name}: ask me@home."


def test_log_records_are_redacted(caplog):
    url = SECRET_URLS[0]
    get_logger("unstill.test").error("Lost %s.", url, exc_info=OSError(url))
    assert "Lost rtsp://me:***@cam/1." in caplog.text
    assert "SECRET" not in caplog.text
