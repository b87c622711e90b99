"""For tests of real processes: a port to give one, and a wait for what it does."""

import socket
import time


def until(holds, seconds=120, pause=0.05):
    """Waits for a condition, and gives its value."""
    deadline = time.monotonic() + seconds
    while not (value := holds()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(pause)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
