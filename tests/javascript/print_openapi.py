"""The OpenAPI document, with no service running."""

import json
from random import Random

from polyarm.api.app import create_app
from polyarm.settings import Settings

print(json.dumps(create_app(Settings(), None, Random()).openapi()))
