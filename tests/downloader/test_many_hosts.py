import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux answers on all of 127.0.0.0/8")


async def test_more_hosts_than_descriptors():
    from benchmarks.hosts import measure

    figures = await measure(hosts=600, open_files=160)
    assert (figures["pages"], figures["failed"], figures["descriptors left"]) == (1200, 0, 0)
