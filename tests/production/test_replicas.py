import shutil
import subprocess
from contextlib import contextmanager
from signal import SIGKILL

import pytest

from tests.waiting import free_port, until

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")

# It tries a failed POST on the other replica, so that one batch can reach both.
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; client_max_body_size 64m;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; scgi_temp_path scgi; uwsgi_temp_path uwsgi;
    upstream replicas {{ server 127.0.0.1:{}; server 127.0.0.1:{}; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass http://replicas; proxy_next_upstream error timeout non_idempotent; }}
    }}
}}
"""


@contextmanager
def balancing(folder, replicas):
    port = free_port()
    (folder / "nginx.conf").write_text(CONFIGURATION.format(*(one.port for one in replicas), port=port))
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]) as nginx:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            nginx.kill()


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_two_replicas_of_which_one_is_killed_find_what_one_does(site, server, capture, undisturbed):
    database = server.new_database()
    doomed, survivor = replicas = [site.serve("--database", database) for _ in range(2)]
    with balancing(site.home, replicas) as url:
        sensor = site.read(url, capture)
        until(lambda: doomed.flows() > 2000 and survivor.flows() > 2000, pause=0.01)
        doomed.run.end(SIGKILL)
        assert sensor.process.poll() is None, "the capture ended before the kill"
        assert sensor.end() == 0, sensor.log
    assert survivor.incidents() == undisturbed
