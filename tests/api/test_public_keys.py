"""What a public key can do and learn, and which pages may call. test_access.py has its routes."""

import httpx
import pytest

from polyarm.errors import PolyarmError
from polyarm.schemas.decisions import SelectRequest
from polyarm.schemas.experiments import NewExperiment
from polyarm.settings import read_settings
from tests.api.driver import Experiment, fresh_name, ok, refused
from tests.conftest import DATABASES
from tests.connections.wire import Wire, request
from tests.support.clocked import ClockedService
from tests.support.engine import with_engine

SHOP, OTHER = "https://shop.example", "https://other.example"
KEYS = {"admin_keys": "admin", "public_keys": "pk+1="}
PREFLIGHT = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key,baggage"}


@pytest.fixture(scope="module", params=DATABASES)
def keyed(request, new_database):
    with ClockedService(new_database(request.param), origins=SHOP, **KEYS) as service:
        service.http.headers["Authorization"] = "Bearer admin"
        yield service


@pytest.fixture(scope="module")
def stranger(keyed):
    with httpx.Client(
        base_url=keyed.url, params={"public_key": "pk+1="}, timeout=60, trust_env=False
    ) as http:
        yield http


@pytest.fixture
def owned(keyed):
    return Experiment.create(keyed.http, public=True, reward={"max": 500, "default": 0})


@pytest.fixture
def seen(stranger, owned):
    return Experiment(stranger, owned.id)


def cors(reply):
    return {name: value for name, value in reply.headers.items() if name.startswith("access-control-")}


class TestPublicKeys:
    def test_the_experiments_of_a_bulk_call_share_the_room_for_its_context(self, keyed, stranger):
        experiments = [Experiment.create(keyed.http, public=True) for _ in range(10)]
        attributes = {"token": "x" * 16_000, "device": "ios", "embedding": [0.5] * 384}
        context = {"targetingKey": "ann", "experiments": [each.id for each in experiments]} | attributes
        assert len(ok(stranger.post("/ofrep/v1/evaluate/flags", json={"context": context}))["flags"]) == 10
        assert experiments[-1].log("context") == [{"device": "ios", "embedding": [0.5] * 384}]

    def test_replies_have_no_statistics_and_the_log_has_them_all(self, owned, seen):
        decision = seen.select(key="ann", context={"device": "ios"})
        assert decision["probability"] is None
        assert seen.select(key="ann") == decision | {"repeated": True}
        receipt = {"decision_id": decision["decision_id"], "arm": decision["arm"]}
        assert seen.reward(1, decision, event="click", replace=False) == receipt | {"duplicate": False}
        assert seen.reward(1, decision, event="click") == receipt | {"duplicate": True}
        [row] = owned.log()
        assert (row["probability"], row["reward"], row["context"]) == (0.5, 1, {"device": "ios"})

    def test_a_ranking_has_no_probabilities(self, owned, seen):
        ranked = ok(seen.http.post(f"{seen.path}/rank", json={"count": 2}))["decisions"]
        assert [(each["position"], each["probability"]) for each in ranked] == [(1, None), (2, None)]
        assert None not in owned.log("probability")

    @pytest.mark.parametrize(
        "target", [{"key": "ann"}, {"arm": "a"}, {"key": "ann", "arm": "a"}, {"replace": True}]
    )
    def test_it_rewards_only_by_id_and_replaces_nothing(self, owned, seen, target):
        decision = seen.select(key="ann", eligible=["a"])
        refused(seen.try_reward(1, "replace" in target and decision, **target), "forbidden", "decision_id")
        assert owned.log("reward") == [None]

    def test_a_refusal_does_not_quote_what_a_visitor_spent(self, owned, seen):
        decision = seen.select()
        owned.reward(437, decision, event="order")
        refused(conflict := seen.try_reward(1, decision, event="order"), "reward_conflict")
        refused(excess := seen.try_reward(100, decision), "reward_out_of_range")
        assert not any(letter.isdigit() for reply in (conflict, excess) for letter in reply.json()["detail"])

    def test_any_other_experiment_answers_as_if_it_did_not_exist(self, keyed, stranger):
        id = fresh_name()

        def answers(decision_id):
            calls = [
                (f"/experiments/{id}/select", {}),
                (f"/experiments/{id}/select", {"eligible": ["unknown"]}),
                (f"/experiments/{id}/rank", {"count": 1}),
                (f"/experiments/{id}/reward", {"decision_id": decision_id, "reward": 1}),
                (f"/experiments/{id}/reward", {"decision_id": decision_id, "reward": 7}),
                (f"/ofrep/v1/evaluate/flags/{id}", {}),
                ("/ofrep/v1/evaluate/flags", {"context": {"targetingKey": "ann", "experiments": [id]}}),
            ]
            replies = [stranger.post(path, json=body) for path, body in calls]
            return [(reply.status_code, reply.text) for reply in replies]

        missing = answers("1-0")
        assert [status for status, _ in missing] == [404] * 6 + [200]
        private = Experiment.create(keyed.http, id=id)
        decision = private.select()
        assert answers(decision["decision_id"]) == missing
        assert private.log("reward") == [None]
        private.change(public=True)
        Experiment(stranger, id).select()
        private.change(public=False)
        assert answers(decision["decision_id"]) == missing

    def test_its_bodies_are_small(self, owned, seen):
        path = f"{owned.path}/select"
        ok(seen.http.post(path, content=b"{}".ljust(65_536)))
        too_much = b"{}".ljust(65_537)
        for content in (too_much, iter([too_much])):
            refused(seen.http.post(path, content=content), "too_large", "65,536")
        ok(owned.http.post(path, content=too_much))

    def test_its_connections_give_way_to_those_with_a_secret_key(self, keyed, owned, monkeypatch):
        trusted = []
        monkeypatch.setattr(keyed.capacity, "trust", trusted.append)
        for key, count in (("pk+1=", 0), ("admin", 1)):
            with Wire(keyed) as wire:
                assert (
                    wire.ask(request("POST", f"{owned.path}/select", b"", f"X-API-Key: {key}")).status == 200
                )
            assert len(trusted) == count

    def test_a_key_in_a_url_need_not_be_escaped(self, keyed, owned):
        with Wire(keyed) as wire:
            assert wire.ask(request("POST", f"{owned.path}/select?public_key=pk+1=")).status == 200


class TestOrigins:
    def test_a_listed_page_can_read_every_answer(self, keyed, owned, seen):
        page = {"Origin": SHOP}
        replies = {
            200: seen.http.post(f"{seen.path}/select", headers=page),
            201: keyed.http.post("/experiments", json={"id": fresh_name(), "arms": ["a"]}, headers=page),
            400: seen.http.post("/ofrep/v1/evaluate/flags", content="{", headers=page),
            401: seen.http.get("/access", params={"public_key": "wrong"}, headers=page),
            403: seen.http.get("/metrics", headers=page),
            404: keyed.http.get("/experiments/missing", headers=page),
            405: keyed.http.put("/experiments", headers=page),
            413: seen.http.post(f"{seen.path}/select", content=b" " * 70_000, headers=page),
            422: seen.http.post(f"{seen.path}/reward", headers=page),
        }
        for status, reply in replies.items():
            assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, SHOP)
        assert cors(seen.http.post(f"{seen.path}/select")) == {}

    def test_a_preflight_needs_no_key(self, keyed):
        url = f"{keyed.url}/experiments/cta/select"
        reply = httpx.options(url, headers=PREFLIGHT | {"Origin": SHOP}, trust_env=False)
        assert reply.status_code == 204
        assert reply.headers["access-control-allow-origin"] == SHOP
        assert reply.headers["access-control-allow-headers"] == "x-api-key,baggage"

    @pytest.mark.parametrize(
        "origin", [OTHER, f"{SHOP}.other.example", f"{SHOP}:8443", "http://shop.example"]
    )
    def test_another_page_changes_nothing(self, owned, seen, origin):
        for method, headers in {"POST": {}, "OPTIONS": PREFLIGHT}.items():
            reply = seen.http.request(method, f"{seen.path}/select", headers=headers | {"Origin": origin})
            refused(reply, "forbidden", "POLYARM_ORIGINS")
            assert cors(reply) == {}
        assert owned.log() == []

    @pytest.mark.parametrize("sign", [{"Host": "other.example"}, {"Sec-Fetch-Site": "same-origin"}])
    def test_a_page_beside_the_service_needs_no_entry(self, seen, sign):
        ok(seen.http.post(f"{seen.path}/select", headers=sign | {"Origin": OTHER}))

    def test_none_is_let_in_by_default(self, service):
        for path in ("/polyarm.js", "/healthz", "/access"):
            assert cors(service.http.get(path, headers={"Origin": SHOP})) == {}
            assert cors(service.http.options(path, headers=PREFLIGHT | {"Origin": SHOP})) == {}
        refused(service.http.post("/experiments/x/select", params={"public_key": "any"}), "unauthorized")

    def test_the_client_is_cached_only_for_a_page_that_could_read_it(self, keyed):
        for origin, caching in {SHOP: "max-age=3600", OTHER: "no-store"}.items():
            assert (
                keyed.http.get("/polyarm.js", headers={"Origin": origin}).headers["cache-control"] == caching
            )

    def test_a_star_lets_any_in(self, new_database):
        with ClockedService(new_database("sqlite"), origins="*", **KEYS) as service:
            url, page = "/experiments/x/select?public_key=pk+1=", {"Origin": OTHER}
            beacon, preflight = (
                service.http.post(url, headers=page),
                service.http.options(url, headers=page | PREFLIGHT),
            )
            other = service.http.get("/access", headers=page)
        refused(beacon, "experiment_not_found")
        for reply in (preflight, beacon):
            assert reply.headers["access-control-allow-origin"] == OTHER
            assert reply.headers["access-control-allow-credentials"] == "true"
        assert other.headers["access-control-allow-origin"] == "*"
        assert "access-control-allow-credentials" not in other.headers

    def test_without_keys_a_listed_page_is_an_app_and_only_on_this_machine(self, new_database):
        with ClockedService(new_database("sqlite"), origins=SHOP) as service:
            assert ok(service.http.get("/access", headers={"Origin": SHOP})) == {"role": "app"}
            for headers in ({"Origin": OTHER}, {"Origin": "null"}, {"Origin": SHOP, "Via": "proxy"}):
                refused(service.http.get("/access", headers=headers), "forbidden")


class TestSettings:
    def test_origins_are_read_as_browsers_send_them(self, monkeypatch):
        typed = (
            "HTTPS://Shop.Example:443/, http://localhost:5173,https://bücher.example,capacitor://localhost,"
        )
        monkeypatch.setenv("POLYARM_ORIGINS", typed)
        sent = {SHOP, "http://localhost:5173", "https://xn--bcher-kva.example", "capacitor://localhost"}
        assert read_settings().origins == sent

    @pytest.mark.parametrize(
        ("variables", "message"),
        [
            *[
                ({"ORIGINS": origin}, "POLYARM_ORIGINS: .* is not an origin")
                for origin in ("shop.example", "localhost:3000", f"{SHOP}/cart", "https://*.example", "null")
            ],
            ({"ORIGINS": f"{SHOP}:port"}, "POLYARM_ORIGINS: .*port"),
            ({"ORIGINS": "*"}, "needs keys"),
            ({"PUBLIC_KEYS": "a b"}, "POLYARM_PUBLIC_KEYS: .* only letters"),
            ({"PUBLIC_KEYS": "same", "ADMIN_KEYS": "same"}, "only one of"),
        ],
    )
    def test_a_mistake_is_named(self, monkeypatch, variables, message):
        for name, value in variables.items():
            monkeypatch.setenv(f"POLYARM_{name}", value)
        with pytest.raises(PolyarmError, match=message):
            read_settings()


@pytest.mark.parametrize("public", [False, True])
def test_only_a_private_experiments_ids_follow_from_the_generator(new_database, public):
    async def first_id(engine):
        await engine.create_experiment(NewExperiment(id="page", arms=["a", "b"], public=public))
        [decision] = await engine.writer.serve([("page", SelectRequest())])
        return decision.decision_id

    assert len({with_engine(new_database("sqlite"), first_id) for _ in range(2)}) == 1 + public
