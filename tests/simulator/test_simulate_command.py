import json
import signal
import subprocess

import psutil
import pytest
from typer.testing import CliRunner

from polyarm.cli import app
from polyarm.cli.simulate.plan import choose_scenario
from polyarm.errors import PolyarmError
from polyarm.schemas.experiments import Definition
from tests.support.programs import wait_until
from tests.support.service import POLYARM, clean_environment

FIGURES = {"policy", "mean_reward", "final_reward", "final_optimal_share", "regret", "regret_p99"}
SMALL = ["--runs", "20", "--steps", "50"]


@pytest.fixture(autouse=True)
def signal_handlers_restored():
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


def simulate(*arguments, **environment):
    result = CliRunner().invoke(
        app, ["simulate", *map(str, arguments)], env=environment, catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("story", "steps"), [("sale", 900), ("pin", 900), ("shop", 300), ("mailing", 500), ("break", 900)]
)
def test_a_realistic_scenario_is_played_to_the_engine(story, steps):
    summary = json.loads(simulate(story, "--runs", 1, "--steps", steps, "--seed", 1, "--json"))
    assert [policy["regret"] > 0 for policy in summary["policies"]] == [True] * (3 if story == "break" else 2)


def test_the_context_scenario_shows_what_context_earns(tmp_path):
    options = ["context", "--runs", 1, "--seed", 1, "--policy", "epsilon_greedy"]
    summary = json.loads(simulate(*options, "--steps", 4000, "--refresh-every", 1000, "--json"))
    knowing, blind = summary["policies"]
    assert (knowing["context"], blind["context"]) == (True, False)
    assert knowing["final_optimal_share"] > 0.7 > blind["final_optimal_share"]
    assert summary["recommended"] == {"name": "epsilon_greedy"}

    output = simulate(*options, "--steps", 1, "--plot", plot := tmp_path / "plot.svg")
    assert "Context changed the mean reward of epsilon_greedy by 0.000" in output
    assert "epsilon_greedy without context" in plot.read_text()


def test_it_starts_a_private_service_and_leaves_nothing(tmp_path):
    command = [*POLYARM, "simulate", *SMALL, "--json"]
    environment = clean_environment(api_key="for-another-service") | {"TMPDIR": str(tmp_path)}
    summary = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))
    [policy] = summary["policies"]
    assert set(policy) == FIGURES
    assert policy["mean_reward"] > 0.6
    assert summary["items_per_second"] == pytest.approx(10 * summary["requests_per_second"])
    assert 0 < summary["latency_p50_ms"] <= summary["latency_p99_ms"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("live", [True, False])
def test_a_seed_repeats_the_results(service, live):
    where = ["--url", service.url] if live else ["--offline"]
    first, again, other = (
        json.loads(simulate(*SMALL, *where, "--json", "--seed", seed))["policies"] for seed in (0, 0, 1)
    )
    assert first == again != other


def test_the_output_ends_with_the_best_policy_ready_to_paste():
    output = simulate(
        "--offline",
        "--seed",
        0,
        *SMALL,
        "--policy",
        "epsilon_greedy:epsilon=1",
        "--policy",
        "thompson:prior=[1,2]",
    )
    assert "thompson:prior=[1,2]" in output
    assert "sampling error" not in output
    assert Definition(policy=json.loads(output.splitlines()[-1])).policy.prior == (1, 2)


def test_the_recommended_policy_is_accepted_by_a_running_experiment(service, fresh_id):
    policy = json.loads(simulate("--offline", *SMALL, "--json"))["recommended"]
    service.http.post("/experiments", json={"id": fresh_id, "arms": ["a"]}).raise_for_status()
    assert service.http.patch(f"/experiments/{fresh_id}", json={"policy": policy}).status_code == 200


def test_a_lead_that_may_be_chance_is_called_so():
    output = simulate("--offline", "--runs", 1, "--policy", "med", "--policy", "ucb1")
    assert "within sampling error" in output


@pytest.mark.parametrize(
    "options", [["clicks"], ["--delay", 5], ["--only-successes"], ["--policy", "med:half_life_seconds=9"]]
)
def test_what_needs_a_clock_runs_offline(options):
    assert ", offline" in simulate(*options, *SMALL)
    with pytest.raises(PolyarmError, match="--url cannot"):
        simulate(*options, "--url", "http://127.0.0.1:1")


def test_rates_come_from_a_file_whose_name_stays_text(tmp_path):
    file, plot = tmp_path / r"[red]$\x$.csv", tmp_path / "plot.svg"
    file.write_text("arm,impressions,clicks\nA,1000,100\nB,500,400\n")
    from_file = simulate("--from", file, "--offline", "--seed", 1, *SMALL, "--plot", plot)
    from_rates = simulate("--arms", "0.1,0.8", "--offline", "--seed", 1, *SMALL)
    assert from_file == from_rates.replace("your arms", file.name)
    assert file.name in plot.read_text()
    file.write_text("Subject,Delivered,Opened\nA,1000,100\nB,500,400\n")
    columns = ["--columns", "Subject,Delivered,Opened"]
    assert simulate("--from", file, *columns, "--offline", "--seed", 1, *SMALL) == from_file


def test_an_arm_that_was_never_shown_is_left_out_and_named(tmp_path, capsys):
    file = tmp_path / "results.csv"
    file.write_text("arm,impressions,clicks\nA,1000,100\nunseen,0,0\nB,500,400\n")
    options = "--offline", "--seed", 1, *SMALL
    from_rates = simulate("--arms", "0.1,0.8", *options)
    assert simulate("--from", file, *options) == from_rates.replace("your arms", file.name)
    choose_scenario(None, None, file, None)
    assert "no impressions to give a rate: 'unseen'" in capsys.readouterr().err
    file.write_text("arm,impressions,clicks\nunseen,0,0\n")
    with pytest.raises(PolyarmError, match="no arm has any impressions"):
        choose_scenario(None, None, file, None)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--arms", "30,50"], "chances from 0 to 1"),
        (["--arms", "nan"], "chances from 0 to 1"),
        (["--arms", ",".join(["0.5"] * 1001)], "at most 1,000"),
        (["slots", "--arms", "0.5"], "only one of"),
        (["--from", "absent.csv"], "absent.csv"),
        (["--columns", "a,b,c"], "goes with --from"),
        (["--policy", "ucb"], "must be one of .*ucb1"),
        (["--policy", "med:epsilon=0.1"], "epsilon: there is no such field"),
        (["--policy", "epsilon_greedy:epsilon=2"], "epsilon: .* less than or equal to 1"),
        (["clicks", "--policy", "ucb1:step_size=0.1"], "half_life_seconds"),
        (["testbed", "--only-successes"], "pay 1 or 0"),
        (["--rate", "0"], "--rate"),
        (["--delay", "nan"], "--delay"),
        (["--plot", "curves.txt"], r"\.png"),
        (["--plot", "absent/curves.png"], "no folder"),
    ],
)
def test_bad_options_are_explained(options, complaint):
    with pytest.raises(PolyarmError, match=complaint):
        simulate(*options)


def test_a_service_with_keys_needs_an_admin_key(start_service):
    service = start_service(admin_keys="admin-0123456789abcdef", app_keys="app-0123456789abcdef")
    with pytest.raises(PolyarmError, match=r"403 forbidden\)$"):
        simulate("--url", service.url, *SMALL, POLYARM_API_KEY="app-0123456789abcdef")
    assert "over HTTP" in simulate("--url", service.url, *SMALL, POLYARM_API_KEY="admin-0123456789abcdef")


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
@pytest.mark.thorough
def test_an_interruption_removes_its_own_experiments_alone(start_service, interruption):
    service = start_service()
    service.http.post("/experiments", json={"id": "simulation-mine", "arms": ["a"]}).raise_for_status()

    def ids():
        return [each["id"] for each in service.http.get("/experiments").json()["experiments"]]

    command = [*POLYARM, "simulate", "--url", service.url, "--runs", "200", "--steps", "2000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as simulator:
        wait_until(lambda: len(ids()) > 1, "the first experiments")
        simulator.send_signal(interruption)
        assert "Traceback" not in simulator.communicate()[1]
    assert simulator.returncode == 130
    assert ids() == ["simulation-mine"]


def test_an_interruption_ends_the_private_service(tmp_path):
    with subprocess.Popen(
        [*POLYARM, "simulate"], env=clean_environment() | {"TMPDIR": str(tmp_path)}
    ) as simulator:
        wait_until(lambda: list(tmp_path.glob("*/polyarm.db")), "the private database")
        [private] = psutil.Process(simulator.pid).children()
        simulator.terminate()
    assert not private.is_running()
    assert list(tmp_path.iterdir()) == []
