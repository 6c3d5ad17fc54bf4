"""A smoke test in Debian's Firefox. Playwright needs a build of its own, so Marionette drives this one."""

import pytest
from marionette_driver import By
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.dashboard.steps import KEYS, PATIENCE_MS, send_traffic, stored
from tests.support.programs import require, wait_until


@pytest.fixture
def firefox(tmp_path):
    preferences = {
        "network.dns.disabled": True,  # so that its background services reach no one
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
    }
    browser = Marionette(
        bin=require("firefox-esr"),
        app="fxdesktop",
        port=0,
        headless=True,
        prefs=preferences,
        gecko_log=str(tmp_path / "log"),
    )
    try:
        browser.start_session()
        browser.timeout.implicit = PATIENCE_MS / 1000
        yield browser
    finally:
        browser.cleanup()


def test_an_experiment_is_created_watched_changed_and_exported(firefox, guarded, fresh_id, tmp_path):
    def find(path):
        return firefox.find_element(By.XPATH, path)

    def type_in(label, text):
        find(f"//*[@id = //label[. = '{label}']/@for]").send_keys(text)

    def press(name):
        ready = "//main[not(@inert)][not(//dialog)]//button[not(@aria-disabled)]"
        find(f"{ready}[@aria-label = '{name}' or . = '{name}']").click()

    def answer(name):
        find(f"//dialog//button[. = '{name}']").click()

    firefox.navigate(f"{guarded.url}/#/?q={fresh_id}")
    type_in("API key", KEYS["admin_keys"] + Keys.ENTER)
    press("New experiment")
    type_in("Id", fresh_id)
    type_in("Arms", "red, blue" + Keys.ESCAPE)
    answer("Keep editing")
    answer("Create")
    find(f"//h1[. = '{fresh_id}']")

    send_traffic(guarded, fresh_id, 200, lambda arm: arm == "blue")
    find("//div[@class = 'chart'][.//canvas]//li[. = 'blue']")
    find("//tr[@data-key = 'blue']//span[@class = 'headline'][. = '100.0%']")
    press("Edit blue")
    type_in("Payload", "12345678901234567891")
    answer("Save")
    press("Pin blue")
    answer("Pin")
    find("//span[@class = 'mark']")
    find("//tr[contains(., 'Pinned')]//small[. = '12345678901234567891']")
    assert stored(guarded, fresh_id)["pinned_arm"] == "blue"

    press("Export")
    answer("Download")
    log = tmp_path / f"{fresh_id}-decisions.csv"
    wait_until(lambda: log.exists() and len(log.read_bytes().splitlines()) == 201, "the whole download")
