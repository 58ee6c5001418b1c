"""The connection to PostgreSQL, and the list of plants that it keeps."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import Any, NamedTuple

import psycopg
from psycopg.conninfo import conninfo_to_dict

from monitor.archive import Table
from monitor.cluster import Lost
from monitor.errors import UserError
from monitor.fleet.repeats import name_id
from monitor.settings.cluster import Cluster

FORMAT = 1
MODELS = "models"
"""The name of the part that holds every profile's model."""
_OLDEST_SERVER = 16
_SCHEMA_LOCK = int.from_bytes(b"SMON")
# Unless the URL says otherwise, a server that has vanished is given up within ten seconds.
_PATIENCE = {
    "connect_timeout": 3,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "target_session_attrs": "read-write",
    "application_name": "sensor-monitor",
}
# The first two free the models' lock when a worker freezes, between queries or amid a long answer.
# The last never weakens replication.
_SESSION = """
    SET idle_in_transaction_session_timeout = '10s';
    SET tcp_user_timeout = '10s';
    SET lock_timeout = '15s';
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
"""
_ATTEMPT = re.compile(r"(?m)^- host: '(.*?)', port: (?:'(\d+)'|None), hostaddr: \S+: (.*)")


class Plant(NamedTuple):
    name: str
    size: int
    """How many shards it has."""
    identity: str

    @property
    def shards(self) -> list[str]:
        return [f"{self.name}.{number}" for number in range(self.size)]

    @property
    def gateway(self) -> str:
        return f"{self.name}.gateway"

    def number_of(self, machine: str) -> int:
        """The shard that a machine belongs to. Stored state depends on this never changing."""
        return name_id(machine) % self.size


class Database:
    """For one thread. Raises Lost when the server fails, and then connects again when next used."""

    def __init__(self, cluster: Cluster) -> None:
        """Creates the tables on first use. Raises UserError or Lost."""
        if cluster.postgres is None:
            raise UserError("name the database with --postgres or MONITOR_CLUSTER__POSTGRES")
        try:
            given = conninfo_to_dict(cluster.postgres.get_secret_value().strip())
        except (psycopg.Error, ValueError):  # its message would quote the URL
            raise UserError("cluster.postgres is not a URL that PostgreSQL can read") from None
        if not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):  # it may be the password
            raise UserError("cluster.postgres has a bad port, or no @host after the password")
        self._options: dict[str, Any] = _PATIENCE | given
        self._connection: psycopg.Connection[tuple[Any, ...]] | None = None
        self._broken = False
        self.in_transaction = False
        self._prepare()

    def run(self, query: str, values: Sequence[object] | None = None) -> list[tuple[Any, ...]]:
        if self._broken:
            raise Lost("PostgreSQL failed earlier in this transaction")
        try:
            if self._connection is None:
                self._connection = psycopg.connect(autocommit=True, **self._options)
                self._connection.execute(_SESSION)
            cursor = self._connection.execute(query, values, binary=values is not None)
            return cursor.fetchall() if cursor.rownumber is not None else []
        except psycopg.Error as error:
            self.close()
            self._broken = self.in_transaction
            if isinstance(error, psycopg.DataError | psycopg.errors.ProgramLimitExceeded):
                raise  # trying again would not help
            raise Lost(self._explained(error)) from None

    def begin(self) -> None:
        self.run("BEGIN")
        self.in_transaction = True

    def end(self, commit: bool) -> None:
        """Rolling back never raises."""
        try:
            if commit:
                self.run("COMMIT")
            elif self.in_transaction:
                with suppress(Lost):
                    self.run("ROLLBACK")
        finally:
            self.in_transaction = self._broken = False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.begin()
        try:
            yield
            self.end(commit=True)
        finally:
            self.end(commit=False)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def plants(self) -> dict[str, Plant]:
        rows = self.run("SELECT name, shards, identity FROM monitor.plants ORDER BY name")
        return {row[0]: Plant(*row) for row in rows}

    def add(self, plant: Plant) -> bool:
        """False if there is a plant of that name already."""
        return bool(
            self.run(
                "WITH new AS (INSERT INTO monitor.plants VALUES (%s, %s, %s) "
                "ON CONFLICT DO NOTHING RETURNING 1) "
                "INSERT INTO monitor.parts (name) SELECT unnest(%s::text[]) FROM new RETURNING 1",
                (*plant, [plant.gateway, *plant.shards]),
            )
        )

    def join(self, name: str, shards: int | None) -> Plant:
        """The plant of that name, which is made if it is new. Raises UserError."""
        self.add(Plant(name, shards or 1, secrets.token_hex(6)))
        plant = self.plants()[name]
        if shards not in (None, plant.size):
            raise UserError(f"the plant {name} has {plant.size} shards, and that cannot change")
        return plant

    def versions(self) -> dict[str, tuple[int, float]]:
        """By part, its version and the seconds since it was written."""
        query = "SELECT name, version, date_part('epoch', now() - touched) FROM monitor.parts"
        return {name: (version, age) for name, version, age in self.run(query)}

    def holding(self, table: Table, key: str) -> list[str]:
        """The parts that have this record."""
        query = (
            "SELECT name FROM monitor.parts AS p WHERE (SELECT true FROM monitor.records WHERE "
            "monitor.address(part, kind, key) = monitor.address(p.id, %s, %s)) ORDER BY id"
        )
        return [name for (name,) in self.run(query, (table, key.encode()))]

    def _explained(self, error: psycopg.Error) -> str:
        """On one line, and for each host that was tried."""
        only = self._options.get("host", ""), self._options.get("port"), str(error).split("\n")[0]
        reasons = (
            f"PostgreSQL at {host}:{port or 5432}: {' '.join(why.split('failed: ')[-1].split())}"
            for host, port, why in _ATTEMPT.findall(str(error)) or [only]
        )
        return "; ".join(dict.fromkeys(reasons))

    def _prepare(self) -> None:
        with self.transaction():
            self.run("SELECT pg_advisory_xact_lock(%s)", (_SCHEMA_LOCK,))
            if int(self.run("SHOW server_version_num")[0][0]) < _OLDEST_SERVER * 10_000:
                raise UserError(f"a cluster needs PostgreSQL {_OLDEST_SERVER} or newer")
            if not self.run(
                "SELECT FROM pg_tables WHERE (schemaname, tablename) = ('monitor', 'format')"
            ):
                self.run(files(__package__).joinpath("schema.sql").read_text("utf-8"))
                self.run("INSERT INTO monitor.format VALUES (%s)", (FORMAT,))
                self.run("INSERT INTO monitor.parts (name) VALUES (%s)", (MODELS,))
            if (found := self.run("SELECT version FROM monitor.format")[0][0]) > FORMAT:
                raise UserError(
                    f"the database has format {found}, from a newer release: "
                    "upgrade sensor-monitor to use it"
                )
