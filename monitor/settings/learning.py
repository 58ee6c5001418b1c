"""Learners."""

from monitor.settings.section import Section


class Learning(Section):
    """The keys of a profile that say how labels become weights."""

    learner: str = "averaged"
