import importlib.util
import json
import shutil

import numpy as np
import pytest

import unstill
from unstill.classification.object_detector import load_detector

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="needs the detect extra")


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _name: None)
    with pytest.raises(unstill.UsageError, match="pip install torch transformers timm"):
        load_detector()


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """An untrained model of another architecture than the default."""
    import transformers

    directory = tmp_path_factory.mktemp("yolos")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.YolosConfig(**sizes, num_detection_tokens=4, id2label={0: "Deer"})
    transformers.YolosForObjectDetection(config).save_pretrained(directory)
    transformers.YolosImageProcessor().save_pretrained(directory)
    return directory


@pytest.mark.slow
@needs_extra
def test_a_model_loads_once_from_a_directory(model_directory):
    detector = load_detector(model_directory)
    assert load_detector(str(model_directory)) is detector
    detections = detector.detect(np.zeros((60, 90, 3), np.uint8), 64)
    assert set(detections.labels) == {"animal"}
    assert (detections.boxes[:, :2] + detections.boxes[:, 2:] <= (90, 60)).all()


def edit_config(directory, **changes):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.slow
@needs_extra
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: (path / "model.safetensors").rename(path / "pytorch_model.bin"), "no .safetensors file"),
        (lambda path: (path / "model.safetensors").write_bytes(b"truncated"), "Cannot load the detector"),
        (lambda path: edit_config(path, num_hidden_layers=2), "weights lack"),
        (lambda path: edit_config(path, model_type="custom", auto_map={"AutoConfig": "code.Config"}), "custom code"),
        (shutil.rmtree, "not a directory"),
    ],
)
def test_a_broken_model_gives_a_clear_error(model_directory, tmp_path, damage, message):
    damage(directory := shutil.copytree(model_directory, tmp_path / "model"))
    with pytest.raises(unstill.InputError, match=message):
        load_detector(directory)
