import os
import signal

from tests.cluster import traffic
from tests.cluster.trial import Trial


def test_every_part_fails_in_turn_and_nothing_is_lost_doubled_or_reordered(
    start_cluster, start_broker, connect, rabbit, postgres, open_database, cleanup
):
    trial = Trial(start_cluster(traffic.CONFIG), start_broker, connect, cleanup, workers=4)

    after_kills = []
    for _ in range(2):
        trial.workers.remove(victim := trial.busiest())
        victim.kill()
        after_kills.append(trial.settle())

    (frozen := trial.busiest()).signal(signal.SIGSTOP)
    after_freeze = trial.settle()
    frozen.signal(signal.SIGCONT)
    # On a computer that is overloaded, these would measure its other work.
    slowdown = max(1, 2 * os.getloadavg()[0] / os.cpu_count())
    assert min(after_kills) < 2 * slowdown
    assert after_freeze < 15 * slowdown

    for part in (trial.gateway, postgres, rabbit):
        trial.settle()
        part.kill()
        part.start()
    trial.settle()
    trial.check(open_database())
