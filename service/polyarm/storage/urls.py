"""Database URLs. No message quotes one, since it may hold a password."""

import re
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from polyarm.errors import PolyarmError

URL_FORMS = "use sqlite:///FILE or postgresql://USER:PASSWORD@HOST:PORT/NAME"

_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^@]*@)?)([^@/?]*,[^@/?]*)([/?][^@]*|)")


def parse_url(text: str) -> URL:
    try:
        url = _read(text)
    except ArgumentError, ValueError:
        raise PolyarmError(f"the database URL cannot be read: {URL_FORMS}") from None
    match url.get_backend_name():
        case "sqlite" if url.host or url.query or url.database in (None, "", ":memory:"):
            raise PolyarmError("a SQLite URL must name a file and nothing else, as in sqlite:///polyarm.db")
        case "sqlite":
            return url.set(drivername="sqlite")
        case "postgres" | "postgresql" if text.count("@") > 1:
            raise PolyarmError("the database URL has more than one '@': in a name or password, write %40")
        case "postgres" | "postgresql":
            return url.set(drivername="postgresql")
    raise PolyarmError(f"the database URL names a kind of database that is not supported: {URL_FORMS}")


def without_secrets(url: URL) -> str:
    place = {name: value for name, value in url.query.items() if name in ("host", "port")}
    return unquote(url.set(query=place).render_as_string(hide_password=True))


def _read(text: str) -> URL:
    """Parse a URL. SQLAlchemy takes libpq's list of hosts only as options, so such a list is moved there."""
    if not (match := _SEVERAL_HOSTS.fullmatch(text)):
        url = make_url(text)
        # libpq decodes the host, which is how a socket's folder is written. SQLAlchemy does not.
        return url.set(host=unquote(url.host)) if url.host else url
    start, hosts, end = match.groups()
    servers = [make_url(f"postgresql://{server}") for server in hosts.split(",")]
    return make_url(start + end).update_query_dict(
        {
            "host": ",".join(unquote(server.host or "") for server in servers),
            "port": ",".join(str(server.port or "") for server in servers),
        }
    )
