"""Cluster mode: the same engine, fed through RabbitMQ and stored in PostgreSQL.

A plant has one gateway and a fixed number of shards. A shard is an engine with its own queue and
its own part of the database. RabbitMQ decides which worker a shard's messages go to, and the
database refuses a commit from any worker that held the shard earlier.
"""


class Lost(Exception):
    """A server cannot be reached, or would not do what was asked. Trying again may work."""


class Stale(Lost):
    """Somebody else has written since this state was read."""
