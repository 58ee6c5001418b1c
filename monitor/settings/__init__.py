"""The configuration, as validated data. Reading it from files is in monitor.cli.config."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from pydantic import (
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from monitor.settings.broker import Broker
from monitor.settings.cluster import Cluster
from monitor.settings.detection import ChannelName, Detection
from monitor.settings.http import HostAndPort
from monitor.settings.learning import Learning
from monitor.settings.protection import Machine, Protection
from monitor.settings.section import Section
from monitor.settings.sources import Source
from monitor.settings.units import unit_named

USUAL_UNITS = {"temperature": "°C", "vibration": "mm/s"}


class Profile(Detection, Learning, Protection):
    """A type of machine. Its machines share one model, but each has its own baselines."""

    machines: list[str] = Field(default_factory=list)
    """Ids or patterns such as "pump-*". The first profile that matches wins."""
    channels: list[ChannelName] | None = None
    """The channels to watch. Unset, it is every numeric field that is not housekeeping."""
    units: dict[ChannelName, str] = Field(default_factory=dict)
    """Units to show in alarms."""


class Caps(Section):
    """Input past a cap is counted and dropped."""

    machines: int = Field(default=20_000, ge=1)
    channels: int = Field(default=64, ge=1, le=250)
    """For each machine."""
    channel_names: int = Field(default=4096, ge=1)
    """Different names in the whole plant."""
    payload_bytes: int = Field(default=1_048_576, ge=1)


class History(Section):
    days: float = Field(default=30, gt=0)
    megabytes: float = Field(default=2048, gt=0)


class Settings(Section):
    prefix: str = Field(default="monitor", pattern=r"^[^#+/$\x00][^#+\x00]*$")
    state: Path = Path("monitor-state")
    http: HostAndPort = "127.0.0.1:8000"
    """Console, API and metrics. Off loopback, all but metrics and health need a token."""
    token: SecretStr | None = None
    """Better kept out of this file: set MONITOR_TOKEN, or use token_file."""
    token_file: Path | None = None
    """Holds the token alone."""
    shadow: bool = False
    """Score and record, but publish no alarms."""
    broker: Broker = Broker()
    cluster: Cluster = Cluster()
    caps: Caps = Caps()
    history: History = History()
    profiles: dict[str, Profile] = Field(default_factory=dict, validate_default=True)
    machines: dict[str, Machine] = Field(default_factory=dict)
    """By id. In a settings file, this may be the path of a CSV file instead."""
    sources: list[Source] = Field(default_factory=list)

    @field_validator("profiles")
    @classmethod
    def _with_default(cls, profiles: dict[str, Profile]) -> dict[str, Profile]:
        return profiles if "default" in profiles else {**profiles, "default": Profile()}

    def profile_of(self, machine: str) -> str:
        """The name of the profile that a machine belongs to."""
        if (listed := self.machines.get(machine)) and listed.profile:
            return listed.profile
        for name, profile in self.profiles.items():
            if any(fnmatchcase(machine, pattern) for pattern in profile.machines):
                return name
        return "default"

    def unit(self, profile: str, channel: str) -> str:
        """The unit to show: the profile's, a source's or the usual one."""
        own = self.profiles[profile].units
        mapped = (c.unit for source in self.sources if (c := source.channels.get(channel)))
        if channel not in own and (unit := next(filter(None, mapped), None)):
            return unit_named(unit).becomes
        return own.get(channel, USUAL_UNITS.get(channel, ""))

    def protection_of(self, machine: str) -> Protection:
        """The profile's protection, with the machine's own limits laid over it."""
        profile, listed = self.profiles[self.profile_of(machine)], self.machines.get(machine)
        return profile.overridden(listed.limits) if listed and listed.limits else profile

    @model_validator(mode="after")
    def _machines_fit_profiles(self) -> Self:
        for machine in self.machines:
            if (profile := self.profile_of(machine)) not in self.profiles:
                known = ", ".join(self.profiles)
                raise ValueError(f"machine {machine!r}: no profile {profile!r}; use one of {known}")
            try:
                self.protection_of(machine)
            except ValidationError as error:
                clash = error.errors()[0]["ctx"]["error"]
                raise ValueError(f"machine {machine!r} in profile {profile!r}: {clash}") from None
        return self
