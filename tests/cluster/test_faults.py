"""What must be true after faults. How long they take is for benchmarks/cluster.py."""

import signal

from tests.cluster import traffic
from tests.cluster.trial import Trial


def test_every_part_fails_in_turn_and_nothing_is_lost_doubled_or_reordered(
    start_cluster, start_broker, connect, rabbit, postgres, open_database, cleanup
):
    cluster = start_cluster(traffic.CONFIG)
    trial = Trial(cluster, start_broker, connect, cleanup, workers=3)

    trial.workers.remove(victim := trial.busiest())
    victim.kill()

    cluster.freeze_with_lock(frozen := trial.busiest())
    trial.settle()
    frozen.signal(signal.SIGCONT)

    for part in (trial.gateway, postgres, rabbit):
        trial.settle()
        part.kill()
        part.start()
    trial.check(open_database())
