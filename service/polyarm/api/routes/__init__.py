"""The API's endpoints, with a module for each group.

An endpoint's docstring is published in the OpenAPI document, so it is written for users of the API.
"""
