"""Everything that lists an experiment's settings agrees with their declaration in `Definition`."""

import re

from clients.python import generate_settings_types
from polyarm.cli import settings as cli
from polyarm.schemas.experiments import Definition, changeable_fields
from tests.support.manual import ROOT

DECLARED = set(Definition.model_fields)
CHANGEABLE = set(changeable_fields(Definition))


def test_the_generated_types_are_up_to_date():
    committed = generate_settings_types.TARGET.read_text(encoding="utf-8")
    assert committed == generate_settings_types.generate(), "run `make settings-types`"


def test_the_command_line_has_every_setting():
    with_own_commands = {"pinned_arm"}
    assert set(cli.SETTINGS) == DECLARED - with_own_commands
    assert set(cli.CHANGEABLE_SETTINGS) == CHANGEABLE - with_own_commands


def test_the_dashboard_has_every_setting_and_words_every_change():
    source = (ROOT / "service/polyarm/dashboard/js/settings.js").read_text(encoding="utf-8")
    [table] = re.findall(r"^export const SETTINGS = \{(.*?)^\};", source, re.MULTILINE | re.DOTALL)
    _, *names_and_entries = re.split(r"^  (\w+): ", table, flags=re.MULTILINE)
    entries = dict(zip(names_and_entries[::2], names_and_entries[1::2], strict=True))
    assert set(entries) == DECLARED
    assert {name for name, entry in entries.items() if "change:" in entry} == CHANGEABLE


def test_the_manual_names_every_setting():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `(\w+)", page, re.MULTILINE)) >= DECLARED
