import pytest

from monitor.archive import Record
from monitor.cluster import Lost, Stale
from monitor.cluster.database import Plant
from monitor.cluster.store import PostgresStore
from monitor.errors import UserError
from tests import test_store


@pytest.fixture
def claim(open_database):
    open_database().add(Plant("north", 2, "id"))
    return lambda name="north.0": PostgresStore(open_database(), name).claim()


class TestPostgres(test_store.StoreChecks):
    @pytest.fixture
    def reopen(self, claim):
        return claim


def test_a_writer_that_was_replaced_cannot_commit(claim):
    old, new = claim(), claim()
    old.put("meta", Record("k", b"old"))
    with pytest.raises(Stale):
        old.commit()
    assert new.get("meta", "k") is None
    new.put("meta", Record("k", b"new"))
    new.commit()
    with pytest.raises(Stale):
        old.commit()
    assert claim().get("meta", "k").body == b"new"


def test_shards_see_nothing_of_each_other(claim):
    first, second = claim("north.0"), claim("north.1")
    first.put("history", Record("k", b"1", "pump"))
    first.commit()
    assert second.get("history", "k") is None
    assert [*second.find("history"), *second.find("history", "pump")] == []
    second.delete("history", "k")
    second.trim("history", 1, 0)
    second.commit()
    assert first.get("history", "k")


def test_no_part_of_a_transaction_survives_a_lost_connection(claim):
    store = claim()
    database = store.database
    with pytest.raises(Lost), database.transaction():
        store.put("meta", Record("before", b""))
        store.commit()
        with pytest.raises(Lost):
            database.run("SELECT pg_terminate_backend(pg_backend_pid())")
        database.add(Plant("after", 1, "id"))
    assert list(store.find("meta")) == []
    assert list(database.plants()) == ["north"]


def test_a_plant_keeps_its_shards_and_identity(open_database):
    database = open_database()
    plant = database.join("north", 12)
    assert database.join("north", None) == database.join("north", 12) == plant
    with pytest.raises(UserError, match="has 12 shards"):
        database.join("north", 3)


def test_a_machine_never_moves_to_another_shard():
    """Stored state is where these numbers put it."""
    plant = Plant("north", 256, "id")
    assert [plant.number_of(machine) for machine in ("pump-1", "fan-2", "Ölpumpe")] == [
        220,
        93,
        155,
    ]


def test_a_database_from_a_newer_release_is_refused(open_database):
    open_database().run("UPDATE monitor.format SET version = version + 1")
    with pytest.raises(UserError, match="newer release"):
        open_database()
