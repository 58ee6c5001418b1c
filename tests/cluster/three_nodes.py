"""Too slow for every run: make test-cluster ARGS="-s tests/cluster/three_nodes.py"."""

from monitor import rehearsal
from tests.cluster import servers, traffic
from tests.cluster.trial import Trial


def test_any_one_node_of_three_may_be_killed(
    tmp_path, database_url, start_broker, connect, open_database, cleanup
):
    rehearsal.prepare()
    epmd, names = servers.start_epmd(tmp_path, cleanup), ["one", "two", "three"]
    nodes = [servers.Rabbit(tmp_path / name, cleanup, epmd, name, names).start() for name in names]
    urls = ",".join(node.url for node in nodes)
    cluster = servers.Cluster(tmp_path, cleanup, urls, database_url, traffic.CONFIG)
    trial = Trial(cluster, start_broker, connect, cleanup, workers=2)
    # Everyone is connected to the first, and it leads every queue. Then they are on the second.
    for node in nodes[:2]:
        node.kill()
        print(f"{node.name} killed: every shard answered after {trial.settle():.1f} s")
        node.start()
        trial.settle()
    print("{} readings and {} labels counted once".format(*trial.check(open_database())))
