"""Time the stages, and tell the user of each."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Clock:
    announce: Callable[[str, float, str], None] = lambda stage, seconds, outcome: None
    seconds: dict[str, float] = field(default_factory=dict)
    _last: float = field(default_factory=time.monotonic)

    def done(self, stage: str, outcome: str = "") -> None:
        """Everything since the last call was `stage`."""
        now = time.monotonic()
        self.seconds[stage] = round(self.seconds.get(stage, 0) + now - self._last, 3)
        self.announce(stage, now - self._last, outcome)
        self._last = now
