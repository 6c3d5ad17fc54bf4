"""Bringing the databases of earlier versions up to this one. No other package knows an older format."""
