"""Decides when to connect again, and with which version of MQTT."""

import random

from monitor.transport import reasons

FIRST_DELAY = 0.1
LONGEST_DELAY = 5.0
LEAST_PATIENCE = 1.0
MOST_PATIENCE = 10.0
STABLE_SECONDS = 15.0
"""A connection that lasts this long resets the back-off."""


class Retry:
    """Some old brokers meet MQTT 5 with silence, and so does any broker that is starting or frozen.

    To tell them apart, "auto" goes through four steps: 5, then 3.1.1 as a probe, then 5 again now
    that the broker is known to be up, and only then 3.1.1 to stay. Every reconnect starts over.
    """

    def __init__(self, protocol: str) -> None:
        self._protocol = protocol
        self._step = 0
        self._delay = FIRST_DELAY
        self._short_lived = 0
        self._patience = LEAST_PATIENCE

    @property
    def v5(self) -> bool:
        return self._step % 2 == 0 if self._protocol == "auto" else self._protocol == "5"

    @property
    def probing(self) -> bool:
        return self._step == 1

    @property
    def patience(self) -> float:
        """Seconds to wait for an answer. Few while trying MQTT 5, unless the broker is slow."""
        return self._patience if self._protocol == "auto" and self.v5 else MOST_PATIENCE

    def negotiate(self, failure: str, answered_in: float | None) -> bool:
        """Whether to go straight on to the next step. If not, call `back_off`."""
        if self._protocol != "auto" or self._step == 3:
            return False
        if self.probing:
            slowness = self._patience if answered_in is None else answered_in
            self._patience = min(LEAST_PATIENCE + 3 * slowness, MOST_PATIENCE)
            self._step = 2
            return answered_in is not None
        if failure == reasons.OLD_PROTOCOL:
            self._step = 3
            return True
        self._step += 1
        return answered_in is None and failure in (reasons.CLOSED, reasons.SILENT)

    def back_off(self, failure: str, lasted: float | None) -> tuple[float, str]:
        """Seconds to wait, and the failure with a hint. `lasted` is None if never accepted."""
        self._step = 0
        stable = lasted is not None and lasted >= STABLE_SECONDS
        self._short_lived = 0 if stable or lasted is None else self._short_lived + 1
        self._delay = FIRST_DELAY if stable else min(self._delay * 2, LONGEST_DELAY)
        if failure == reasons.CLOSED and lasted is None:
            failure += " before the login; check the URL's scheme, and any client certificate"
        elif failure == reasons.CLOSED and self._short_lived >= 3:
            failure += f" again soon after accepting it: {reasons.SHARED_ID}"
        return self._delay * random.uniform(0.5, 1), failure
