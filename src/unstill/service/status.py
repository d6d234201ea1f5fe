"""The health of one camera, which its threads update and the API reads."""

import msgspec

from unstill.core.redaction import get_logger, redact_text
from unstill.service.config import create_slug
from unstill.service.records import CameraHealth

_logger = get_logger(__name__)


class CameraStatus:
    def __init__(self, name: str) -> None:
        self.health = CameraHealth(name=name, id=create_slug(name))

    def copy_health(self) -> CameraHealth:
        return msgspec.structs.replace(self.health, problems=dict(self.health.problems))

    def set_problem(self, component: str, message: str, *, log: bool = True) -> None:
        """A problem is logged when it starts, and not again while it lasts."""
        if log and component not in self.health.problems:
            _logger.warning("%s: %s", self.health.name, message)
        self.health.problems[component] = redact_text(message)

    def clear_problem(self, component: str) -> None:
        self.health.problems.pop(component, None)
