"""Keys files, and callers that hold their keys."""

import httpx
import yaml


def entry(name, role="admin", **fields):
    """An entry whose key is its name and "-secret"."""
    return {"name": name, "role": role, "key": f"{name}-secret", **fields}


def write_keys(path, *entries):
    path.write_text(yaml.safe_dump(list(entries), sort_keys=False))
    return path


def holder(service, name):
    """An httpx client with the key of the entry of this name."""
    headers = {"Authorization": f"Bearer {name}-secret"}
    return httpx.Client(base_url=service.url, headers=headers, timeout=60, trust_env=False, verify=False)
