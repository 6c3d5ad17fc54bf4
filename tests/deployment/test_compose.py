"""The Compose file, as Compose itself reads it, and the command that makes its secrets."""

import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.manual import ROOT
from tests.support.programs import require
from tests.support.service import clean_environment

SECRETS = ["POSTGRES_PASSWORD", "POLYARM_ADMIN_KEYS", "POLYARM_APP_KEYS", "POLYARM_READ_KEYS"]


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    return tmp_path


def make_secrets(checkout):
    subprocess.run([checkout / "deploy/make-secrets"], cwd=checkout / "deploy", check=True)
    return dict(line.split("=") for line in (checkout / ".env").read_text().splitlines())


def compose_config(checkout):
    environment = clean_environment()
    environment.pop("POSTGRES_PASSWORD", None)
    command = [require("docker-compose"), "--profile", "simulator", "config"]
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)


def test_secrets_are_long_distinct_and_private(checkout):
    secrets = make_secrets(checkout)
    assert list(secrets) == SECRETS
    assert len({value for value in secrets.values() if re.fullmatch("[0-9a-f]{48}", value)}) == 4
    assert (checkout / ".env").stat().st_mode & 0o777 == 0o600


def test_existing_secrets_are_kept(checkout):
    (checkout / ".env").write_text("POLYARM_APP_KEYS=\nPOSTGRES_PASSWORD=mine")
    secrets = make_secrets(checkout)
    assert secrets["POSTGRES_PASSWORD"] == "mine"
    assert all(secrets[name] for name in SECRETS)
    assert make_secrets(checkout) == secrets


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_for_a_secret(checkout, missing):
    (checkout / ".env").write_text("".join(f"{name}=x\n" for name in SECRETS if name != missing))
    refused = compose_config(checkout)
    assert refused.returncode != 0
    assert "run deploy/make-secrets" in refused.stderr


def test_compose_accepts_the_topology(checkout):
    secrets = make_secrets(checkout)
    accepted = compose_config(checkout)
    assert accepted.returncode == 0, accepted.stderr
    services = yaml.safe_load(accepted.stdout)["services"]

    assert [name for name, service in services.items() if service.get("ports")] == ["proxy"]
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["simulator"]
    assert services["simulator"]["profiles"] == ["simulator"]
    assert services["postgres"]["environment"]["POSTGRES_PASSWORD"] == secrets["POSTGRES_PASSWORD"]

    proxy = services["proxy"]["environment"]
    template = (checkout / "deploy/nginx.conf.template").read_text()
    assert set(re.findall(r"\$\{(\w+)\}", template)) == set(proxy)
    for number in (1, 2):
        replica = services[f"replica-{number}"]
        assert proxy[f"REPLICA_{number}"] == f"{replica['networks']['default']['ipv4_address']}:8000"
        assert secrets["POSTGRES_PASSWORD"] in replica["environment"]["POLYARM_DATABASE_URL"]
