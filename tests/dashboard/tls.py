"""An nginx that puts TLS, HTTP/2 and a path prefix in front of another server, as the manual advises."""

import subprocess
from contextlib import contextmanager

from tests.deployment.nginx import running
from tests.support.programs import free_port, require

CERTIFY = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1 -keyout key -out cert"
)
SITE = """
server {{
    listen 127.0.0.1:{port} ssl http2;
    ssl_certificate cert;
    ssl_certificate_key key;
    proxy_http_version 1.1;
    proxy_max_temp_file_size 0;
    location /bandit/ {{ proxy_pass {target}/; }}
}}
"""


@contextmanager
def tls_in_front_of(target, folder):
    """Yields the URL that stands for `target`. Its certificate is signed by itself."""
    port = free_port()
    subprocess.run([require("openssl"), *CERTIFY.split()], cwd=folder, check=True, capture_output=True)
    with running(SITE.format(port=port, target=target), port, folder, "master_process off;"):
        yield f"https://127.0.0.1:{port}/bandit"
