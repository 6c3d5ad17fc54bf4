"""Node with the client installed from its tarball, and Chromium on pages of another origin."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.dashboard.conftest import PATIENCE_MS, browser  # noqa: F401
from tests.support.manual import ROOT
from tests.support.programs import require
from tests.support.service import Service, clean_environment
from tests.support.stub import stub_server


def run(program, *arguments, cwd, **variables):
    command, environment = [require(program), *arguments], clean_environment() | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def node_modules():
    if not (ROOT / "node_modules/installed").exists():
        pytest.skip("the JavaScript tools are not installed; `make test` does that")
    return ROOT / "node_modules"


@pytest.fixture(scope="session")
def project(tmp_path_factory, node_modules):
    """A new project that has installed what `npm pack` builds."""
    source, project = tmp_path_factory.mktemp("client"), tmp_path_factory.mktemp("project")
    generated = shutil.ignore_patterns("dist", "node_modules", "*.tgz")
    shutil.copytree(ROOT / "clients/typescript", source, ignore=generated, dirs_exist_ok=True)
    (source / "node_modules").symlink_to(node_modules)
    run("npm", "pack", cwd=source)
    (project / "package.json").write_text('{"type": "module"}')
    run("npm", "install", "--offline", "--no-audit", *source.glob("*.tgz"), cwd=project)
    return project


@pytest.fixture
def node(project):
    """Runs the body of a function that has the client's exports, and gives what it returns or throws."""

    def call(code, **values):
        script = f"""
            import {{ ApiError, Client, PolyarmError, UnreachableError }} from "polyarm";
            const {{ {", ".join(values)} }} = {json.dumps(values)};
            const caught = (error) => ({{ ...error, message: error.message }});
            console.log(JSON.stringify(await (async () => {{ {code} }})().catch(caught)));"""
        return json.loads(run("node", "--input-type=module", "--eval", script, cwd=project))

    return call


@pytest.fixture(scope="module")
def site():
    """Serves `files` by path, and an empty page at any other."""
    files = {}

    def answer(request):
        kind = "text/javascript" if request.path.endswith(".js") else "text/html"
        head = f"HTTP/1.0 200 OK\r\nContent-Type: {kind}; charset=utf-8\r\n\r\n"
        request.wfile.write((head + files.get(request.path, "<p>")).encode())

    with stub_server(answer) as port:
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}", files=files)


@pytest.fixture(scope="module")
def keyed(new_database, site):
    """With the keys that the manual uses."""
    settings = {
        "admin_keys": "my-secret",
        "app_keys": "my-key",
        "public_keys": "my-site",
        "origins": site.url,
    }
    with Service(new_database("sqlite"), **settings) as service:
        yield service


@pytest.fixture
def tab(browser):  # noqa: F811
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()
