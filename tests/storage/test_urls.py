"""Hosts, and lists of them, are read as libpq reads them."""

import pytest
from psycopg.conninfo import conninfo_to_dict

from polyarm.storage.urls import parse_url, without_secrets


@pytest.mark.parametrize(
    "hosts", ["one:5432,two:5433", "one,two:5433,three", "[::1]:5432,[::2]:5433", "%2Fa:1,%2Fb:2"]
)
@pytest.mark.parametrize("end", ["/shop", "/shop?sslmode=require&password=secret"])
def test_several_hosts(hosts, end):
    text = f"postgres://me:se,cret@{hosts}{end}"
    url = parse_url(text)
    read = url.translate_connect_args(username="user", database="dbname") | dict(url.query)
    assert read == conninfo_to_dict(text)
    assert read["host"] in without_secrets(url)
    assert "cret" not in without_secrets(url)


@pytest.mark.parametrize(
    "host", ["%2Fvar%2Frun%2Fpostgresql", "%2fmy%20run%3A1%2541", "%40abstract", "[fe80::1%25lo]"]
)
def test_a_host_is_decoded(host):
    text = f"postgres://me:secret@{host}/shop"
    url = parse_url(text)
    assert url.translate_connect_args(username="user", database="dbname") == conninfo_to_dict(text)
    assert "secret" not in without_secrets(url)


def test_a_comma_in_a_password_is_no_list():
    url = parse_url("postgresql://me:a,b/c@host/shop")
    assert (url.password, url.host) == ("a,b/c", "host")
