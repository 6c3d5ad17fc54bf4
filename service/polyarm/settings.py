"""The service's settings, each read from the environment variable POLYARM_<NAME>."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AnyUrl, BeforeValidator, Field, HttpUrl, ValidationError, model_validator
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from polyarm import limits
from polyarm.errors import PolyarmError
from polyarm.schemas.replies import Role

# A public key can be sent in a URL's query.
PUBLIC_KEY_PATTERN = r"[A-Za-z0-9._~+/=-]+"
PUBLIC_KEY_RULE = "a public key may have only letters, digits and . _ ~ + / = -"


def _split(keys: object) -> object:
    """Split a comma-separated variable into a set, without blanks."""
    return {key.strip() for key in keys.split(",")} - {""} if isinstance(keys, str) else keys


def _blank_as_none(value: object) -> object:
    return None if value == "" else value


def _unless_a_link(port: object) -> object:
    """Ignore the POLYARM_PORT=tcp://ADDRESS:PORT that Kubernetes and Docker set for a service named polyarm.

    It says where others reach that service, which need not be the port that this process should listen on.
    """
    if isinstance(port, str) and port.startswith(("tcp://", "udp://", "sctp://")):
        raise PydanticUseDefault
    return port


def _fit_for_a_url(keys: frozenset[str]) -> frozenset[str]:
    if not all(re.fullmatch(PUBLIC_KEY_PATTERN, key) for key in keys):
        raise ValueError(PUBLIC_KEY_RULE)
    return keys


def _as_browsers_send_it(origin: str) -> str:
    """Normalise an origin to match an Origin header: lower case, Punycode, and no slash or default port."""
    if origin == "*":
        return origin
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*://[^\s/?#@*]+/?", origin):
        raise ValueError(f"{origin!r} is not an origin like https://shop.example, with no path or wildcard")
    return str(AnyUrl(origin)).removesuffix("/")


def _fit_to_sign_with(secret: str | None) -> str | None:
    """Check that a secret has the form that Standard Webhooks gives it, which receivers will decode."""
    if secret is not None and not re.fullmatch(
        r"(whsec_)?([A-Za-z0-9+/]{4}){6,}([A-Za-z0-9+/]{2,3}=*)?", secret
    ):
        raise ValueError("it must be at least 24 characters of base64, as from `openssl rand -base64 32`")
    return secret


Keys = Annotated[frozenset[str], NoDecode, BeforeValidator(_split), Field(repr=False)]
Origin = Annotated[str, AfterValidator(_as_browsers_send_it)]


class ServiceSettings(BaseSettings):
    """The settings of the whole service, as opposed to an experiment's. docs/operations.md lists them."""

    model_config = SettingsConfigDict(env_prefix="POLYARM_")

    host: str = "127.0.0.1"
    port: Annotated[int, BeforeValidator(_unless_a_link)] = Field(default=8000, ge=0, le=65535)
    database_url: str = Field(default="sqlite:///polyarm.db", repr=False)
    workers: int = Field(default=1, ge=1)
    admin_keys: Keys = frozenset()
    app_keys: Keys = frozenset()
    read_keys: Keys = frozenset()
    public_keys: Annotated[Keys, AfterValidator(_fit_for_a_url)] = frozenset()
    keys_file: Annotated[Path | None, BeforeValidator(_blank_as_none)] = None
    origins: Annotated[frozenset[Origin], NoDecode, BeforeValidator(_split)] = frozenset()
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    access_log: bool = False
    experiment_metrics: bool = False
    keep_seconds: Annotated[float | None, BeforeValidator(_blank_as_none)] = Field(
        default=None, ge=1, le=limits.LONGEST_LIFE_SECONDS
    )
    # A chat's webhook address is itself a secret.
    webhook_url: Annotated[HttpUrl | None, BeforeValidator(_blank_as_none)] = Field(default=None, repr=False)
    webhook_secret: Annotated[
        str | None, BeforeValidator(_blank_as_none), AfterValidator(_fit_to_sign_with)
    ] = Field(default=None, repr=False)

    @property
    def keys_by_role(self) -> dict[Role, frozenset[str]]:
        """The keys in the variables. api/keyring.py adds those in the file."""
        return {
            "admin": self.admin_keys,
            "app": self.app_keys,
            "read": self.read_keys,
            "public": self.public_keys,
        }

    @property
    def has_keys(self) -> bool:
        """Whether callers need a key. With a keys file they do, even while it is empty."""
        return self.keys_file is not None or any(self.keys_by_role.values())

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        keys = [key for of_role in self.keys_by_role.values() for key in of_role]
        if len(set(keys)) < len(keys):
            raise ValueError(
                "a key may be in only one of POLYARM_ADMIN_KEYS, _APP_KEYS, _READ_KEYS and _PUBLIC_KEYS"
            )
        if "*" in self.origins and not self.has_keys:
            raise ValueError("POLYARM_ORIGINS=* needs keys, or any page could call the service")
        return self


def read_settings() -> ServiceSettings:
    """Read the settings from the environment. A bad one raises a one-line error that names its variable."""
    try:
        return ServiceSettings()
    except ValidationError as error:
        [first, *_] = error.errors()
        name = "".join(f"POLYARM_{str(part).upper()}: " for part in first["loc"][:1])
        raise PolyarmError(name + first["msg"].removeprefix("Value error, ")) from None
