"""What a keys file may say, and how a running service follows it."""

import logging
import traceback

import pytest

from polyarm.api import keyring
from polyarm.api.keys_file import KeysFileError, parse
from tests.api.driver import Experiment, ok, refused
from tests.support.clocked import ClockedService
from tests.support.keys import entry, holder, write_keys
from tests.support.manual import example
from tests.support.programs import wait_until

GOOD = "- {name: first, role: app, key: first-secret}\n"


class TestFormat:
    def test_the_manuals_example(self):
        entries = parse(example("docs/operations.md", "yaml", "newsroom-cms").encode(), ())
        assert [(each.name, each.role, each.scope and each.scope.patterns) for each in entries] == [
            ("newsroom-cms", "admin", ("news-*",)),
            ("shop-backend", "app", ("shop-*", "checkout")),
            ("prometheus", "read", None),
        ]

    @pytest.mark.parametrize("word", ["no", "on", "0123", "1.10", "1e3", "0x1f", "2030-01-01", "1_000"])
    def test_scalars_stay_as_written(self, word):
        [read] = parse(f"- {{name: {word}, role: app, key: {word}, experiments: {word}}}".encode(), ())
        assert (read.name, read.key, read.scope.patterns) == (word, word, (word,))

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
    def test_as_editors_and_templates_save_it(self, encoding):
        text = "---\r\n- name: Rédaction\r\n  role: admin  # for now\r\n  key: |\r\n    a-secret\r\n"
        [read] = parse(text.encode(encoding), ())
        assert (read.name, read.role, read.key) == ("Rédaction", "admin", "a-secret")
        assert "a-secret" not in repr(read)

    @pytest.mark.parametrize("text", ["", "\n", "# no keys yet\n", "---\n", "[]"])
    def test_it_may_be_empty(self, text):
        assert parse(text.encode(), ()) == []

    @pytest.mark.parametrize(
        ("line", "advice"),
        [
            ('- {name: a, role: app, key: "a-secret}', "quotes"),
            ("- {name: a, role: app, key: a-secret", "brackets"),
            ("- {name: a, role: app, key: *secret}", "quotes"),
            ("- {name: a, role: app, key: !secret }", "key must be text"),
            ("- {name: a, role: app, key: [a-secret]}", "key must be text"),
            ("- {name: a, role: app, key: }", "key must be text"),
            ("- {name: a, role: app, key: null}", "missing value"),
            ("- {name: a, role: app, key: ~}", "missing value"),
            ('- {name: a, role: app, key: "a\\nsecret"}', "one line"),
            ('- {name: a, role: app, key: "\\ud800secret"}', "ASCII"),
            ("- {name: a, role: public, key: a secret}", "only letters"),
            ("- {name: a, role: app, key:a-secret}", "no such field"),
            ("- {name: a, role: app, key: a, [secret]: b}", "no such field"),
            ("- {name: a, role: app, key: a-secret, experiment: news}", "no such field"),
            ("- {name: a, role: app, key: a-secret, key: b-secret}", "key twice"),
            ("- {name: a, role: a-secret, key: app}", "role must be one of"),
            ("- {role: app, key: a-secret}", "no name"),
            ('- {name: "a\\nsecret", role: app, key: a}', "one line"),
            ("- {name: polyarm, role: app, key: a-secret}", "own changes"),
            ("- {name: a, role: app, key: a-secret, experiments: }", "experiments must"),
            ('- {name: a, role: app, key: a, experiments: "news-*, secret"}', "a list of those"),
            ("- {name: a, role: app, key: a, experiments: [[secret]]}", "experiments must"),
            ("- {name: a, role: admin, key: first-secret}", "earlier entry"),
            ("- {name: a, role: app, key: variable-secret}", "variables"),
            ("- a-secret", "an entry must be like"),
        ],
    )
    def test_a_mistake_is_told_by_its_line_and_never_quoted(self, line, advice):
        content, in_variables = f"{GOOD}{line}\n".encode(), {"variable-secret"}
        with pytest.raises(KeysFileError, match=f"POLYARM_KEYS_FILE, line 2: .*{advice}") as raised:
            parse(content, in_variables)
        assert "secret" not in "".join(traceback.format_exception(raised.value))

    @pytest.mark.parametrize(
        "content",
        [b"a-secret", b"name: a-secret", b"\xffsecret", b"\0secret", b'"\\UFFFFFFFFsecret"', b"[" * 600],
        ids=range(6),
    )
    def test_another_kind_of_file_is_refused(self, content):
        with pytest.raises(KeysFileError) as raised:
            parse(content, ())
        assert "secret" not in "".join(traceback.format_exception(raised.value))


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(keyring, "READ_EVERY_SECONDS", 0.02)
    return write_keys(tmp_path / "keys.yaml", entry("ann"), entry("bob"))


@pytest.fixture
def service(path, new_database):
    with ClockedService(new_database("sqlite"), keys_file=path, read_keys="variable-secret") as running:
        yield running


def is_accepted(service, name):
    with holder(service, name) as http:
        return http.get("/access").is_success


class TestChanges:
    def test_a_narrower_scope_and_a_revocation_reach_tickets_too(self, service, path):
        with holder(service, "ann") as ann:
            export = Experiment.create(ann).path + "/decisions.csv"
            ticket = ok(ann.post("/tickets", json={"path": export}))

        def status():
            return service.http.get(export, params=ticket).status_code

        assert status() == 200
        write_keys(path, entry("ann", experiments="news-*"))
        wait_until(lambda: status() == 404, "the narrower scope")
        write_keys(path, entry("ann") | {"key": "another"})
        wait_until(lambda: status() == 401, "the revocation")
        assert is_accepted(service, "variable")

    @pytest.mark.parametrize("fault", ["not valid", "cannot be read"])
    def test_a_broken_file_keeps_the_last_good_keys_until_it_is_mended(self, service, path, caplog, fault):
        caplog.set_level(logging.INFO)
        path.unlink() if fault == "cannot be read" else path.write_text(GOOD + '- {key: "new-secret')
        wait_until(lambda: "last good keys" in caplog.text, "the complaint")
        assert [is_accepted(service, name) for name in ("ann", "bob", "first")] == [True, True, False]
        refused(service.http.get("/access"), "unauthorized")

        write_keys(path, entry("cat"))
        wait_until(lambda: "Keys in POLYARM_KEYS_FILE: 1" in caplog.text, "the mended file")
        assert [is_accepted(service, name) for name in ("ann", "bob", "cat")] == [False, False, True]
        assert caplog.text.count(fault) == 1
        assert "secret" not in caplog.text

    def test_an_empty_file_lets_no_one_in(self, path, new_database):
        with ClockedService(new_database("sqlite"), keys_file=path) as service:
            path.write_text("")
            wait_until(lambda: not is_accepted(service, "ann"), "the revocation")
            refused(service.http.get("/access"), "unauthorized")
        with ClockedService(service.database_url, keys_file=path, origins="*") as service:
            refused(service.http.get("/access"), "unauthorized")

    def test_a_file_that_is_caught_half_written_is_never_used(self, service, monkeypatch):
        whole = b"- name: cat\n  role: admin\n  key: cat-secret\n  experiments: news-*\n"
        parts = [whole[:length] for length in range(len(whole))]
        assert any(part.endswith(b"cat-secret\n") for part in parts)  # which is valid, and has no scope
        loaded = []
        monkeypatch.setattr(keyring, "_read", lambda _: parts.pop(0) if parts else whole)
        monkeypatch.setattr(
            keyring.keys_file, "parse", lambda content, keys: loaded.append(content) or parse(content, keys)
        )
        wait_until(lambda: is_accepted(service, "cat"), "the whole file")
        assert [content for content in loaded if whole.startswith(content)] == [whole]
