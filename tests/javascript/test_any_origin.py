"""Pages of a service with POLYARM_ORIGINS=*, in Chromium."""

from tests.api.driver import Experiment
from tests.support.programs import wait_until

SELECT_AND_REWARD = """async (url) => {
    const headers = { "X-API-Key": "my-site", "Content-Type": "application/json" };
    const { decision_id } = await (await fetch(`${url}/select`, { method: "POST", headers })).json();
    const body = new Blob([JSON.stringify({ decision_id, reward: 1 })], { type: "application/json" });
    navigator.sendBeacon(`${url}/reward?public_key=my-site`, body);
}"""


def test_a_beacon_of_json_counts(start_service, site, tab):
    service = start_service(admin_keys="my-secret", public_keys="my-site", origins="*")
    experiment = Experiment.create(service.http, public=True)
    tab.goto(f"{site.url}/empty")
    tab.evaluate(SELECT_AND_REWARD, service.url + experiment.path)
    wait_until(lambda: experiment.log("reward") == [1], "the reward")
