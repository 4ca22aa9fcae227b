"""Clusters on loopback, which the tests start themselves."""

import pytest


def _client(**options):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **options,
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def client():
    """Two workers of two threads each, in this process."""
    yield from _client(processes=False, threads_per_worker=2)


@pytest.fixture(scope="module")
def processes():
    """Two workers of one thread each, in processes of their own."""
    yield from _client(processes=True, threads_per_worker=1)
