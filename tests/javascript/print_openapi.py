"""The OpenAPI document, with no service running."""

import json
from random import Random

from polyarm.api.app import create_app
from polyarm.settings import ServiceSettings

print(json.dumps(create_app(ServiceSettings(), None, Random()).openapi()))
