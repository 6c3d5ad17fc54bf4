"""The Compose file, as Compose itself reads it, and the command that makes its secrets."""

import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.keys import entry, holder, write_keys
from tests.support.manual import ROOT, example
from tests.support.programs import free_port, require
from tests.support.service import clean_environment

SECRETS = ["POSTGRES_PASSWORD", "POLYARM_ADMIN_KEYS", "POLYARM_APP_KEYS", "POLYARM_READ_KEYS"]
KEYS_FILE = "deploy/secrets/keys/keys.yaml"


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns("*.yaml"))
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


def test_the_keys_file_is_for_the_replicas_and_the_owner_alone_and_is_kept(checkout):
    make_secrets(checkout)
    keys = checkout / KEYS_FILE
    keys.write_text("# mine")
    make_secrets(checkout)
    assert keys.read_text() == "# mine"
    assert [path.stat().st_mode & 0o777 for path in (keys, *keys.parents[:2])] == [0o644, 0o755, 0o700]
    subprocess.run([require("git"), "init", "--quiet"], cwd=checkout, check=True)
    subprocess.run(["git", "check-ignore", "--quiet", KEYS_FILE], cwd=checkout, check=True)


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


@pytest.mark.parametrize("is_asked_for", [False, True])
def test_a_replica_starts_with_or_without_a_keys_file_and_a_webhook(checkout, start_service, is_asked_for):
    make_secrets(checkout)
    write_keys(checkout / KEYS_FILE, entry("team"))
    lines = example("docs/operations.md", "ini", "POLYARM_KEYS_FILE") if is_asked_for else ""
    lines = lines.replace("https://hooks.example", f"http://127.0.0.1:{free_port()}")
    with (checkout / ".env").open("a") as env:
        env.write(lines)
    config = yaml.safe_load(compose_config(checkout).stdout)
    assert not config["networks"]["default"].get("internal")
    variables = config["services"]["replica-1"]["environment"]
    assert variables.items() >= {tuple(line.split("=", 1)) for line in lines.splitlines()}

    [mount] = config["services"]["replica-1"]["volumes"]
    source, target = (mount["source"], mount["target"]) if type(mount) is dict else mount.split(":")[:2]
    variables["POLYARM_KEYS_FILE"] = variables["POLYARM_KEYS_FILE"].replace(target, source, 1)
    del variables["POLYARM_DATABASE_URL"]
    with holder(start_service(environment=variables), "team") as team:
        assert team.get("/access").is_success == is_asked_for
