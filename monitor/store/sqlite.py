"""The store of a single daemon: one SQLite file in the state folder."""

import secrets
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from math import inf
from pathlib import Path

import structlog
from filelock import FileLock, Timeout

from monitor.archive import TABLES, Record, Table, surplus
from monitor.errors import UserError
from monitor.store import TRIM_STEP, CannotStore, Changes, Store, Trims

FILE = "monitor.db"
FORMAT = 1
APPLICATION_ID = int.from_bytes(b"SMON")
RESERVE = 32 << 20
"""History is shed to keep this much room for everything else."""
CHECKED_WHOLE = 256 << 20
"""In a larger file, only the tables that a start reads are checked for damage."""
BY_KEY_ONLY: frozenset[Table] = frozenset({"recent", "machines"})
"""Written most often and never searched by time, so they have no further index."""
COLUMNS = "key, body, owner, start, finish, written"

log = structlog.get_logger()


class SqliteStore(Store):
    """Use `open_store`."""

    def __init__(self, path: Path, lock: FileLock) -> None:
        super().__init__()
        self.path = path
        self._lock = lock
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216")
        self._db.execute("PRAGMA wal_autocheckpoint = 400")  # pages; each holds up the loop
        self._db.execute("PRAGMA secure_delete = OFF")  # some builds rewrite all that is dropped
        if not self._db.execute("PRAGMA user_version").fetchone()[0]:
            self._db.executescript(_schema())
        self._synchronous: bool | None = None
        self._unsynced = False

    @property
    def identity(self) -> str:
        """Random, and the same for as long as this state lives."""
        return str(self._db.execute("SELECT id FROM identity").fetchone()[0])

    def backup(self, target: Path) -> None:
        """Write a consistent copy of all that is committed. Safe from any thread."""
        with closing(_read_only(self.path)) as db:
            db.execute("VACUUM INTO ?", (str(target),))

    def close(self) -> None:
        self._db.close()
        self._lock.release()

    def _get(self, table: Table, key: str) -> Record | None:
        row = self._db.execute(f"SELECT {COLUMNS} FROM {table} WHERE key = ?", (key,)).fetchone()
        return Record(*row) if row else None

    def _find(
        self, table: Table, owner: str | None, since: float, until: float, limit: int | None
    ) -> Iterable[Record]:
        rows = self._db.execute(
            f"SELECT {COLUMNS} FROM {table} WHERE finish >= :since AND start <= :until"
            # Its records are instants, so a page of it can start in the middle of the index.
            + (" AND finish <= :until" if table == "journal" else "")
            + ("" if owner is None else " AND owner = :owner")
            + " ORDER BY finish DESC, key DESC LIMIT :limit",
            {
                "owner": owner,
                "since": since,
                "until": until,
                "limit": -1 if limit is None else limit,
            },
        )
        return map(Record._make, rows)

    def _write(self, changes: Changes, trims: Trims, sync: bool) -> None:
        if not (changes or trims or self._unsynced):
            return
        try:
            if "history" in trims and self._room() < RESERVE:
                self._shed()
            self._transact(changes, trims, sync)
        except sqlite3.Error:
            try:
                self._shed()
                self._transact(changes, trims, sync)
            except sqlite3.Error as error:
                raise CannotStore(f"cannot write to {self.path}: {error}") from error

    def _transact(self, changes: Changes, trims: Trims, sync: bool) -> None:
        db = self._db
        if sync != self._synchronous:
            db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._synchronous = sync
        try:
            db.execute("BEGIN")
            for table, records in changes.items():
                if gone := [(key,) for key, record in records.items() if record is None]:
                    db.executemany(f"DELETE FROM {table} WHERE key = ?", gone)
                if len(gone) < len(records):
                    db.executemany(_upsert(table), filter(None, records.values()))
            for table, (before, size) in trims.items():
                self._trim(table, before, size, TRIM_STEP + len(changes.get(table, ())))
            if sync and not changes:
                db.execute("UPDATE identity SET syncs = syncs + 1")  # only a write is synced
            db.execute("COMMIT")
        except sqlite3.Error:
            db.rollback()
            raise
        self._unsynced = not sync

    def _size(self, table: Table) -> int:
        return int(
            self._db.execute("SELECT bytes FROM sizes WHERE name = ?", (table,)).fetchone()[0]
        )

    def _trim(self, table: Table, before: float, size: float, most: int) -> None:
        oldest = (
            f"SELECT rowid, written, length(body) FROM {table} "
            "WHERE +finish < ? ORDER BY written LIMIT ?"
        )
        with closing(self._db.execute(oldest, (inf, most))) as rows:
            gone = surplus(rows, before, self._size(table) - size)
        self._db.executemany(f"DELETE FROM {table} WHERE rowid = ?", zip(gone))

    def _room(self) -> int:
        """Free bytes on the disk and inside the file."""
        query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        return shutil.disk_usage(self.path).free + int(self._db.execute(query).fetchone()[0])

    def _shed(self) -> None:
        if size := self._size("history"):
            self._transact({}, {"history": (-inf, size - RESERVE / 8)}, sync=False)
            log.warning("short of disk: dropped the oldest history")


def open_store(folder: Path) -> SqliteStore:
    """Open or create the store in a folder, and keep other daemons out of it."""
    path = folder / FILE
    _refuse_misplaced_backup(folder)
    lock = FileLock(folder / "lock", blocking=False, thread_local=False)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UserError(
            f"the state folder {folder} is in use by another monitor; "
            "stop that one, or choose another folder with --state"
        ) from None
    except OSError as error:
        raise UserError(f"cannot use {folder} as the state folder: {error.strerror}") from None
    try:
        if path.exists():
            _inspect(path)
        return SqliteStore(path, lock)
    except (sqlite3.Error, UserError) as error:
        lock.release()
        if isinstance(error, UserError):
            raise
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise unusable(path, f"is damaged ({error})") from None
        raise UserError(f"cannot open {path}: {error}") from None


def unusable(path: Path, why: str) -> UserError:
    return UserError(
        f"{path} {why}. It was left as it is. To restore, move {path.parent} aside and copy a "
        f"backup into a new folder of that name as {FILE}; with no backup, learning starts again."
    )


def _refuse_misplaced_backup(folder: Path) -> None:
    """Someone who is restoring must not be given an empty store instead."""
    with suppress(OSError):  # opening the folder reports that
        if not (folder / FILE).exists():
            for path in filter(Path.is_file, [folder, *folder.glob("*")]):
                with suppress(sqlite3.Error), closing(_read_only(path)) as db:
                    if db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID:
                        raise UserError(
                            f"{path} is a backup; to restore it, copy it into an empty state "
                            f"folder as {FILE}, and to start afresh, choose another folder"
                        )


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)


def _inspect(path: Path) -> None:
    with closing(_read_only(path)) as db:
        if not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            return
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise unusable(path, "is not a sensor-monitor store")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise unusable(
                path,
                f"has format {version}, from a newer release: upgrade sensor-monitor to open it",
            )
        whole = path.stat().st_size <= CHECKED_WHOLE
        for scope in [""] if whole else ["(meta)", "(machines)", "(models)", "(outbox)"]:
            if (verdict := db.execute(f"PRAGMA quick_check{scope}").fetchone()[0]) != "ok":
                raise unusable(path, f"is damaged ({verdict.splitlines()[-1]})")


def _upsert(table: Table) -> str:
    return (
        f"INSERT INTO {table} ({COLUMNS}) VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (key) "
        "DO UPDATE SET body = ?2, owner = ?3, start = ?4, finish = ?5, written = ?6"
    )


def _schema() -> str:
    script = f"""
        BEGIN;
        PRAGMA application_id = {APPLICATION_ID};
        PRAGMA user_version = {FORMAT};
        CREATE TABLE identity (id TEXT NOT NULL, syncs INTEGER NOT NULL);
        INSERT INTO identity VALUES ('{secrets.token_hex(6)}', 0);
        CREATE TABLE sizes (name TEXT PRIMARY KEY, bytes INTEGER NOT NULL) WITHOUT ROWID;
    """
    for table in TABLES:
        script += f"""
            CREATE TABLE {table} (
                key TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, start REAL NOT NULL,
                finish REAL NOT NULL, written REAL NOT NULL, body BLOB NOT NULL
            );
        """
        if table in BY_KEY_ONLY:
            continue
        script += f"""
            CREATE INDEX {table}_owner ON {table} (owner, finish, key, start);
            CREATE INDEX {table}_written ON {table} (written);
            INSERT INTO sizes VALUES ('{table}', 0);
        """
        if table != "history":
            script += f"CREATE INDEX {table}_finish ON {table} (finish, key);"
        for event, change in {
            "INSERT": "+ length(new.body)",
            "UPDATE": "+ length(new.body) - length(old.body)",
            "DELETE": "- length(old.body)",
        }.items():
            script += f"""
                CREATE TRIGGER {table}_{event.lower()} AFTER {event} ON {table} BEGIN
                    UPDATE sizes SET bytes = bytes {change} WHERE name = '{table}';
                END;
            """
    return script + "COMMIT;"
