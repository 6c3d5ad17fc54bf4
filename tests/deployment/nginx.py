"""nginx as a plain process, on the template that Compose gives it."""

import grp
import pwd
import subprocess
from contextlib import contextmanager
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from tests.support.manual import ROOT
from tests.support.programs import accepts_connections, free_port, require, wait_until

# What the nginx image puts around the template, with every path moved to a temporary folder.
MAIN = """
daemon off;
pid pid;
worker_processes 2;
error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp;
    fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    include polyarm.conf;
}
"""


@contextmanager
def running(site, port, folder, directives):
    """Serves `site`, which listens on `port`, from `folder`. `directives` go at the top of nginx.conf."""
    Path(folder, "polyarm.conf").write_text(site)
    Path(folder, "nginx.conf").write_text(directives + MAIN)
    with subprocess.Popen([require("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(lambda: accepts_connections(port) or process.poll() is not None, "nginx")
            assert process.poll() is None
            yield
        finally:
            process.terminate()


@contextmanager
def nginx(first_port, second_port, **variables):
    """Yields its URL. `variables` are the template's other ones."""
    port = free_port()
    group = grp.getgrgid(pwd.getpwnam("nobody").pw_gid).gr_name  # builds differ in what they assume
    site = Template((ROOT / "deploy/nginx.conf.template").read_text()).safe_substitute(
        LISTEN=f"127.0.0.1:{port}",
        REPLICA_1=f"127.0.0.1:{first_port}",
        REPLICA_2=f"127.0.0.1:{second_port}",
        **variables,
    )
    with TemporaryDirectory(prefix="polyarm-nginx-") as folder:
        Path(folder).chmod(0o755)
        with running(site, port, folder, f"user nobody {group};"):
            yield f"http://127.0.0.1:{port}"
