"""The service's settings, each read from the environment variable POLYARM_<NAME>."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from polyarm import limits
from polyarm.errors import PolyarmError


def _split(keys: object) -> object:
    return {key.strip() for key in keys.split(",")} - {""} if isinstance(keys, str) else keys


def _blank_as_none(value: object) -> object:
    return None if value == "" else value


Keys = Annotated[frozenset[str], NoDecode, BeforeValidator(_split), Field(repr=False)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="POLYARM_")

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    database_url: str = Field(default="sqlite:///polyarm.db", repr=False)
    workers: int = Field(default=1, ge=1)
    admin_keys: Keys = frozenset()
    app_keys: Keys = frozenset()
    read_keys: Keys = frozenset()
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    access_log: bool = False
    experiment_metrics: bool = False
    keep_seconds: Annotated[float | None, BeforeValidator(_blank_as_none)] = Field(
        default=None, ge=1, le=limits.LONGEST_LIFE_SECONDS
    )

    @property
    def has_keys(self) -> bool:
        return bool(self.admin_keys or self.app_keys or self.read_keys)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        keys = [*self.admin_keys, *self.app_keys, *self.read_keys]
        if len(set(keys)) < len(keys):
            raise ValueError("a key may be in only one of POLYARM_ADMIN_KEYS, _APP_KEYS and _READ_KEYS")
        return self


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        [first, *_] = error.errors()
        name = "".join(f"POLYARM_{str(part).upper()}: " for part in first["loc"])
        raise PolyarmError(name + first["msg"].removeprefix("Value error, ")) from None
