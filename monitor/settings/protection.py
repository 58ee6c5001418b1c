"""Fixed limits and sensor health."""

from monitor.settings.section import Section


class Protection(Section):
    """The keys of a profile that protect a machine from its first reading."""
