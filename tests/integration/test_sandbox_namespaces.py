import os
import socket
from contextlib import closing

import psutil
import pytest

from foreman.sandbox.network.namespace import Namespaces
from tests.support.sandboxes import hold_to
from tests.support.waiting import until


@pytest.fixture
def namespaces(tmp_path):
    hold_to("bubblewrap", tmp_path)
    return Namespaces()


def test_each_is_a_network_of_its_own_whose_holder_ends_with_it(namespaces):
    with closing(namespaces.make()) as one, closing(namespaces.make()) as other:
        networks = {os.readlink(f"/proc/{pid}/ns/net") for pid in ("self", one.pid, other.pid)}
        assert len(networks) == 3
        with one.socket(socket.AF_INET) as here, other.socket(socket.AF_INET) as there:
            here.bind(("127.0.0.1", 8000))
            there.bind(("127.0.0.1", 8000))
    until(lambda: not any(map(psutil.pid_exists, (one.pid, other.pid))), "the holders to end")


def test_a_killed_maker_is_replaced_and_its_networks_go_on(namespaces):
    with closing(namespaces.make()) as earlier:
        maker = psutil.Process(earlier.pid).parent()
        maker.kill()
        until(lambda: maker.status() == psutil.STATUS_ZOMBIE, "the maker to die")
        with closing(namespaces.make()) as later:
            for namespace in (earlier, later):
                with namespace.socket(socket.AF_INET) as made:
                    made.bind(("127.0.0.1", 8000))
            assert psutil.Process(later.pid).ppid() != maker.pid
