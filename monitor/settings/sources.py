"""Mappings for payloads that are not ours."""

from monitor.settings.section import Section


class Source(Section):
    topic: str
