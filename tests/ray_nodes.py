"""A real Ray cluster of several nodes, kept to loopback."""

import tempfile
from contextlib import contextmanager

import pytest

QUICK_TO_MISS_A_NODE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
    "health_check_failure_threshold": 3,
}


@contextmanager
def ray_cluster():
    """A head and one more node, with a CPU each. Ray must not have been imported yet."""
    # Not under pytest's folders: the paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Every address is 127.0.0.1.
        from ray._private import node, ray_constants
        from ray.cluster_utils import Cluster

        assert not ray_constants.ENABLE_RAY_CLUSTER
        # Even with the dashboard and usage statistics off, this server asks the cloud's metadata
        # addresses where it runs, and tells Ray's makers that statistics are off.
        patch.setattr(node.Node, "start_api_server", lambda self, **options: None)
        cluster = Cluster(enable_token_auth=False)
        try:
            add_node(cluster, no_monitor=True, _system_config=QUICK_TO_MISS_A_NODE)
            add_node(cluster)
            yield cluster
        finally:
            cluster.shutdown()


def add_node(cluster, **options):
    return cluster.add_node(
        node_ip_address="127.0.0.1",
        resources={"TPU": 0},  # On a machine with TPUs, Ray would ask the metadata service.
        include_dashboard=False,
        include_log_monitor=False,
        **options,
    )
