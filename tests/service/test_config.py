import pytest

from tests.commands import run_command
from unstill import UsageError
from unstill.service import watch as watch_module
from unstill.service.config_loader import load_config

CAMERA = '[[cameras]]\nname = "door"\nurl = "rtsp://admin:hunter2@127.0.0.1/door"\n'


def load_text(tmp_path, text):
    (tmp_path / "cameras.toml").write_text(text)
    return load_config(tmp_path / "cameras.toml")


def test_defaults_listen_on_loopback_and_record_beside_the_file(tmp_path):
    config = load_text(tmp_path, CAMERA)
    assert (config.server.host, config.server.port, config.server.token) == ("127.0.0.1", 8471, None)
    assert config.directory == tmp_path / "recordings"
    assert "hunter2" not in repr(config) + repr(config.cameras)


def test_camera_takes_scan_settings_zones_and_lines_and_inherits_top_level_keys(tmp_path):
    text = f"""min_area = 50\nmerge = "4s"\n{CAMERA}Min-Area = 80\nbefore = "1min"\nlines = ["gate=10,0 10,90"]
        [[cameras.zones]]\nname = "step"\npolygon = [[1, 2], [30, 40]]
        [retention]\nmax_size = "1.5 GiB"\nmin_free = "200MB"\n"""
    config = load_text(tmp_path, text)
    (camera,) = config.cameras
    assert (camera.settings.min_area, camera.settings.merge, camera.options.before) == (80, 4, 60)
    assert (camera.settings.zones[0].polygon, camera.lines[0].name) == (((1, 2), (30, 40)), "gate")
    assert (config.retention.max_size, config.retention.min_free) == (3 << 29, 200_000_000)


def test_urls_need_no_file(tmp_path):
    config = load_config(["rtsp://127.0.0.1/a", "rtsp://127.0.0.1/b"], directory=tmp_path, port=9)
    assert [camera.options.name for camera in config.cameras] == ["camera1", "camera2"]
    assert (config.directory, config.server.port) == (tmp_path, 9)


def test_variables_are_expanded_and_a_password_is_percent_encoded(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "a/b#c@d")
    config = load_text(tmp_path, '[server]\ntoken = "${SECRET} $${SECRET}"\n' + CAMERA.replace("hunter2", "${SECRET}"))
    assert config.cameras[0].options.url == "rtsp://admin:a%2Fb%23c%40d@127.0.0.1/door"
    assert config.server.token == "a/b#c@d ${SECRET}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "cameras: none"),
        ('directroy = "a"\n' + CAMERA, "directroy: unknown key. Did you mean directory"),
        ("directory = 3\n" + CAMERA, "directory: expected a path"),
        ("server = 3\n" + CAMERA, "server: expected a table"),
        ("cameras = 3", "cameras: expected a table"),
        ('[[cameras]]\nname = "door"', "cameras[0]: Object missing required field `url`"),
        ('[[cameras]]\nname = "door"\nurl = "admin:hunter2@host"', "cameras[0].url"),
        (CAMERA + "min_aera = 3", "cameras[0].min_aera: unknown key"),
        (CAMERA + "min_area = -3", "cameras[0]: min_area"),
        (CAMERA + 'before = "soon"', "cameras[0].before"),
        (CAMERA + 'model = "nothing"', "cameras[0].model"),
        (CAMERA + 'zones = ["a=1,2"]', "cameras[0].zones"),
        (CAMERA + 'zones = ["a=missing.png"]', "cameras[0].zones"),
        (CAMERA + "lines = [3]", "cameras[0].lines"),
        (CAMERA + CAMERA.replace('"door"', '"Door"'), "cameras[1].name"),
        (CAMERA + '[server]\nport = "high"', "server.port"),
        (CAMERA + "[server]\nport = 70000", "server.port"),
        (CAMERA + '[server]\ntoken = ""', "server.token"),
        (CAMERA + '[server]\ntoken = "${UNSTILL_TEST_UNSET}"', "server.token: the environment variable"),
        (CAMERA + "[retention]\nmax_size = 50", "retention.max_size: expected a size with a unit"),
        (CAMERA + "[retention]\nmax_days = 0", "retention.max_days"),
        (CAMERA + '[[webhooks]]\nurl = "file:///hunter2"', "webhooks[0].url"),
        (CAMERA + '[[webhooks]]\nurl = "http://127.0.0.1:port/"', "webhooks[0].url"),
        (CAMERA + '[[webhooks]]\nurl = "http://127.0.0.1/"\ncameras = "dor"', "webhooks[0].cameras"),
        (CAMERA + '[[webhooks]]\nurl = "http://127.0.0.1/"\nlabels = ["people"]', "webhooks[0].labels"),
        (CAMERA + '[[webhooks]]\nurl = "http://127.0.0.1/"\ntypes = ["start"]', "webhooks[0].types"),
        (CAMERA + '[[webhooks]]\nurl = "http://127.0.0.1/"\nlabels = ["person"]', "Set detect = true"),
        (CAMERA + '[[commands]]\ncommand = "echo hello"', "commands[0].command"),
        (CAMERA + '[[commands]]\ncommand = ["./missing"]', "commands[0].command"),
        (CAMERA + "[mqtt]\nport = 1", "mqtt: Object missing required field `host`"),
    ],
)
def test_invalid_file_is_refused_with_the_key(tmp_path, text, expected):
    with pytest.raises(UsageError) as raised:
        load_text(tmp_path, text)
    assert expected in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_command_refuses_an_invalid_file_before_it_writes_anything(tmp_path):
    (tmp_path / "cameras.toml").write_text(CAMERA + '[[apprise]]\nurl = "unknown-scheme://hunter2"')
    status, _, error = run_command("watch", tmp_path / "cameras.toml")
    assert (status, [path.name for path in tmp_path.iterdir()]) == (2, ["cameras.toml"])
    assert "apprise[0].url" in error
    assert "hunter2" not in error


def test_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(watch_module, "find_spec", lambda name: name != "paho")
    status, _, error = run_command("watch", tmp_path / "cameras.toml")
    assert status == 2
    assert "pip install starlette uvicorn paho-mqtt apprise" in error
