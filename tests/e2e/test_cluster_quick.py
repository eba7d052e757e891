"""One short pass through a cluster, for every change. The other cluster tests are slow."""

import pytest
from harness.cluster import drain
from harness.counting import await_stored


@pytest.mark.direct("it makes a cluster of its own")
def test_a_sandbox_moves_between_nodes_with_its_memory_and_is_forked_there(make_cluster):
    cluster = make_cluster(size=(1, 2))
    api = cluster.api
    box = api.create()
    api.output(box, "echo memory >/dev/shm/note; echo disk >/note")
    api.act(box, "suspend")
    await_stored(cluster, f"/v1/sandboxes/{box}")
    first = cluster.node_of(box)

    drain(cluster, first)
    api.act(box, "wake")
    (child,) = api.fork(box)
    for each in box, child:
        assert cluster.node_of(each) is not first
        assert api.output(each, "cat /dev/shm/note /note") == "memory\ndisk\n"
