"""A Transformers object-detection model. This is the only module that imports PyTorch."""

import functools
import importlib.util
import threading
from pathlib import Path
from typing import Any

import numpy as np
lazy import huggingface_hub
lazy import torch
lazy import transformers

from unstill.classification.labels import get_label
from unstill.classification.records import DetectedObjects
from unstill.core.errors import InputError, UsageError
from unstill.core.redaction import get_logger

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
MIN_SCORE = 0.3

_LIBRARIES = "torch", "transformers", "timm"
_FRAME_SHORT_SIDES = 480, 600  # DETR was trained from 480 up, and its time grows with the pixel count.
_MAX_LONG_SIDE = 1333
_WEIGHT_FILES = "*.safetensors", "*.json"
_load_lock = threading.Lock()
_logger = get_logger(__name__)


class ObjectDetector:
    """A loaded model, on the GPU if there is one. Calls from several threads run one at a time.

    Attributes
    ----------
    call_count : int
        The number of images processed.
    """

    def __init__(self, directory: Path) -> None:
        options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        self._processor = transformers.AutoImageProcessor.from_pretrained(directory, **options)
        model, loading_info = transformers.AutoModelForObjectDetection.from_pretrained(
            directory,
            use_safetensors=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            dtype=torch.float32,
            **options,
        )
        # Transformers fills missing weights with random values, which would give confident nonsense.
        mismatched_keys = [key for key, *_ in loading_info["mismatched_keys"]]
        if missing_keys := sorted([*loading_info["missing_keys"], *mismatched_keys]):
            raise ValueError(f"its weights lack {len(missing_keys)} tensors of config.json, such as {missing_keys[0]}")
        self._device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        self._model = model.eval().to(self._device, memory_format=torch.channels_last)
        self.class_names: dict[int, str] = model.config.id2label
        if "toothbrush" in self.class_names.values():
            # COCO's other classes are furniture, food and the like. On a moving object they are errors, not details.
            self.class_names = {index: name for index, name in self.class_names.items() if get_label(name) != "unknown"}
        self._lock = threading.Lock()
        self.call_count = 0

    def detect_frame(self, rgb: np.ndarray) -> DetectedObjects:
        """Detect the people, vehicles and animals in a whole uint8 RGB frame."""
        detections = self.detect(rgb, int(np.clip(min(rgb.shape[:2]), *_FRAME_SHORT_SIDES)))
        return detections.select(detections.labels != "unknown")

    def detect(self, rgb: np.ndarray, short_side: int) -> DetectedObjects:
        """Detect objects of any class. `short_side` is the input size of a model that accepts variable sizes."""
        options = {}
        if self._processor.size.get("shortest_edge"):
            options["size"] = {"shortest_edge": short_side, "longest_edge": _MAX_LONG_SIDE}
        with self._lock, torch.inference_mode():
            self.call_count += 1
            image = torch.tensor(np.ascontiguousarray(rgb)).permute(2, 0, 1)
            inputs = self._processor(images=[image], return_tensors="pt", input_data_format="channels_first", **options)
            outputs = self._model(**inputs.to(self._device))
            (result,) = self._processor.post_process_object_detection(outputs, MIN_SCORE, [rgb.shape[:2]])
        corners = result["boxes"].cpu().numpy().reshape(-1, 2, 2).clip(0, rgb.shape[1::-1]).astype(np.float32)
        details = [self.class_names.get(index, "") for index in result["labels"].tolist()]
        return DetectedObjects(
            boxes=np.hstack([corners[:, 0], corners[:, 1] - corners[:, 0]]),
            scores=result["scores"].cpu().numpy(),
            labels=np.array([get_label(name) for name in details], str),
            details=np.array(details, str),
        )


def resolve_detector_name(name: str | Path | None) -> str | None:
    """Make the path of a model directory absolute, since a worker may have another working directory."""
    if not isinstance(name, str | Path | None):
        raise UsageError(f"detector must be a model name or a directory, not {name!r}.")
    if not name:
        return None
    return str(directory.absolute() if (directory := Path(name).expanduser()).is_dir() else name)


def load_detector(name: str | Path | None = None) -> ObjectDetector:
    """Return the model with this Hugging Face hub name, or in this directory. A process loads each model once.

    Raises
    ------
    UsageError
        If the ``detect`` extra is not installed.
    InputError
        If the model is missing or cannot be loaded.
    """
    if missing := [library for library in _LIBRARIES if importlib.util.find_spec(library) is None]:
        raise UsageError(
            f'Object detection needs the "detect" extra, but {missing[0]} is not installed. '
            f'Install it with: pip install {" ".join(_LIBRARIES)} (in a clone: pip install ".[detect]")'
        )
    with _load_lock:
        return _load_detector_once(str(name or DEFAULT_DETECTOR))


@functools.cache
def _load_detector_once(name: str) -> ObjectDetector:
    directory = _locate_model(name)
    if not any(directory.glob("*.safetensors")):
        raise InputError(f"The detector {name} has no .safetensors file. Pickled weights are not loaded.")
    verbosity, has_progress = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        detector = ObjectDetector(directory)
        detector.detect(np.zeros((64, 64, 3), np.uint8), 64)  # a model that needs a text prompt fails here
    except Exception as error:  # Transformers, safetensors and PyTorch share no base class
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot load the detector {name} as an object-detection model: {cause}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        if has_progress:
            transformers.logging.enable_progress_bar()
    detector.call_count = 0
    if all(get_label(class_name) == "unknown" for class_name in detector.class_names.values()):
        _logger.warning("The detector %s has no person, vehicle or animal class, so every label is unknown.", name)
    return detector


def _locate_model(name: str) -> Path:
    """Return the model's directory. The hub is contacted only if the model is not in the local cache."""
    if (directory := Path(name).expanduser()).is_dir():
        return directory
    if directory.exists():
        raise InputError(f"The detector {name} is a file. Give the directory that holds config.json and the weights.")
    try:
        config_path = huggingface_hub.try_to_load_from_cache(name, "config.json")
        if isinstance(config_path, str) and _is_complete(cached_directory := Path(config_path).parent):
            return cached_directory
        _logger.info("Downloading the detector %s.", name)
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(_WEIGHT_FILES)))
    except Exception as error:  # the hub client passes on its HTTP library's exceptions
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"The detector {name} is not a directory, and cannot be downloaded: {cause}") from error


def _is_complete(directory: Path) -> bool:
    """Return False for a cached download that was interrupted."""
    return any(directory.glob("*.safetensors")) and any(directory.glob("*processor_config.json"))
