"""The HTTP API: everything between a socket and the engine.

`server` listens, and `http` reads requests from each connection. `dispatcher` finds a request's route and has
`access` check its key. Then `fast_path` or `asgi_path` calls the endpoint in `routes`. `problems` turns any
failure into an error response.
"""
