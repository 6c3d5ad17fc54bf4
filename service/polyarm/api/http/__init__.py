"""The HTTP/1.1 server: parsing, replying, timeouts and resource limits. It knows nothing of routes."""
