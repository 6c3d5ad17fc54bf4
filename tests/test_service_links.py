"""What Kubernetes and Docker links set for a service named polyarm is not taken for settings."""

import subprocess

import pytest

from polyarm.settings import ServiceSettings, read_settings
from tests.support.service import POLYARM, clean_environment


def links(protocol="tcp", address="127.0.0.1"):
    url, port = f"{protocol}://{address}:80", f"port_80_{protocol}"
    both = {"port": url, port: url, f"{port}_proto": protocol, f"{port}_port": 80, f"{port}_addr": address}
    kubernetes = {"service_host": address, "service_port": 80, "service_port_http": 80}
    docker = {"name": "/shop/polyarm", "env_polyarm_host": "0.0.0.0", "env_polyarm_admin_keys": "theirs"}
    return both | kubernetes | docker


@pytest.mark.parametrize("variables", [links(), links("udp"), links("sctp"), links(address="[::1]")])
def test_they_change_no_setting(monkeypatch, variables):
    without = read_settings()
    for name, value in variables.items():
        monkeypatch.setenv(f"POLYARM_{name.upper()}", str(value))
    assert read_settings() == without


def test_no_other_setting_has_a_name_that_a_service_such_as_polyarm_webhook_would_set():
    endings = ("_port", "_name", "service_host", "_addr", "_proto")
    assert [name for name in ServiceSettings.model_fields if name.endswith(endings)] == []


@pytest.mark.thorough
def test_the_commands_run(service, new_database):
    environment = clean_environment(database_url=new_database("sqlite"), url=service.url, **links())
    for command in (["migrate"], ["experiments", "list"]):
        subprocess.run([*POLYARM, *command], env=environment, check=True)
