"""Polyarm: online arm selection as a service."""
