"""The files that users bring. Only the standard library and pydantic, since the client alone has no more."""
