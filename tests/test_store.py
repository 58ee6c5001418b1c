"""What every store must do. tests/cluster/test_store.py runs the same checks on PostgreSQL."""

import random
from math import inf

import pytest

from monitor.archive import TABLES, MemoryArchive, Record
from monitor.errors import UserError
from monitor.store import TRIM_STEP
from monitor.store.sqlite import open_store


def keys(records):
    return [record.key for record in records]


class StoreChecks:
    """`reopen()` drops the store in hand without a commit, as a kill would, and opens it again."""

    def test_what_is_committed_comes_back_exactly(self, reopen):
        store = reopen()
        record = Record("k", bytes(range(256)) * 4000, "pump", -inf, inf, 1800000000.123456)
        for table in TABLES:
            store.put(table, record._replace(body=table.encode() + record.body))
        store.put("meta", Record("empty", b""))
        store.commit()
        store = reopen()
        for table in TABLES:
            assert store.get(table, "k") == record._replace(body=table.encode() + record.body)
        assert store.get("meta", "empty") == Record("empty", b"")

    def test_what_is_not_committed_is_seen_at_once_and_then_lost(self, reopen):
        store = reopen()
        store.put("labels", Record("old", b"1"))
        store.commit()
        store.put("labels", Record("new", b"2"))
        store.delete("labels", "old")
        assert keys(store.find("labels")) == ["new"]
        assert store.get("labels", "old") is None
        assert keys(reopen().find("labels")) == ["old"]

    def test_discarding_forgets_writes_and_trims(self, reopen):
        store = reopen()
        store.put("history", Record("a", b"1"))
        store.commit()
        store.put("history", Record("b", b"2"))
        store.trim("history", inf, 0)
        store.discard()
        store.commit()
        assert keys(store.find("history")) == ["a"]

    def test_keys_and_owners_are_any_text(self, reopen):
        noise = random.Random(0).randbytes(20_000).hex()
        texts = ["", "a", "A", "a ", "a\0b", "a\0c", "é", "😀", "'; DROP --", "%s", "\\x00", noise]
        store = reopen()
        for text in texts:
            store.put("labels", Record(text, text.encode(), text))
        store.commit()
        assert keys(store.find("labels")) == sorted(texts, reverse=True)
        for text in texts:
            assert store.get("labels", text).body == text.encode()
            assert keys(store.find("labels", text)) == [text]

    def test_trimming_drops_the_oldest_but_never_what_is_open(self, reopen):
        store = reopen()
        store.put("alarms", Record("open", bytes(10), end=inf))
        for n in range(10):
            store.put("alarms", Record(f"{n}", bytes(500), end=n, written=n))
            store.commit()
            store.put("alarms", Record(f"{n}", bytes(10), end=n, written=n))
        store.commit()
        store = reopen()
        store.trim("alarms", 2, inf)
        store.commit()
        assert keys(store.find("alarms")) == ["open", *"98765432"]
        store.trim("alarms", -inf, 40)
        store.commit()
        assert keys(store.find("alarms")) == ["open", *"987"]

    def test_a_large_trim_is_done_in_steps(self, reopen):
        store = reopen()
        for n in range(2 * TRIM_STEP + 1):
            store.put("history", Record(f"{n}", b"x", written=n))
        store.commit()
        for left in (TRIM_STEP + 1, 1, 0):
            store.trim("history", inf, inf)
            store.commit()
            assert len(keys(store.find("history"))) == left

    @pytest.mark.parametrize("seed", range(2))
    def test_any_sequence_of_calls_reads_as_the_memory_archive_does(self, reopen, seed):
        choose = random.Random(seed).choice
        store, model = reopen(), MemoryArchive()
        for step in range(400):
            table, key, start = choose(TABLES[:4]), choose("abcdéfgZ"), choose(range(6))
            owner = "xy"[ord(key) % 2]  # a record never changes hands
            record = Record(key, b"%d" % step, owner, start, start + choose([0, 2, inf]))
            method, subject = choose([("put", record), ("put", record), ("delete", key)])
            for archive in (store, model):
                getattr(archive, method)(table, subject)
            if choose(range(8)) == 0:
                store.commit()
                store = reopen() if choose(range(8)) == 0 else store
            query = choose([None, "x"]), choose([-inf, 3, inf]), choose([inf, 2]), choose([None, 2])
            assert list(store.find(table, *query)) == list(model.find(table, *query))
            assert store.get(table, "a") == model.get(table, "a")


class TestSqlite(StoreChecks):
    @pytest.fixture
    def reopen(self, tmp_path):
        opened = []

        def again():
            if opened:
                opened.pop().close()
            opened.append(open_store(tmp_path))
            return opened[0]

        yield again
        opened.pop().close()


def test_a_backup_under_its_own_name_is_not_passed_over_for_an_empty_store(tmp_path):
    (folder := tmp_path / "restored").mkdir()
    (folder / "notes.db").write_text("not a store")
    store = open_store(tmp_path / "state")
    store.backup(backup := folder / "monday.db")
    store.close()
    for state in (folder, backup):
        with pytest.raises(UserError, match=r"monday\.db is a backup.* as monitor\.db"):
            open_store(state)
    backup.unlink()
    open_store(folder).close()
