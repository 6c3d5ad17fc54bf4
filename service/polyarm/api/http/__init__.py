"""HTTP/1.1 on a socket: parsing, replying, timeouts and bounds. It knows no route."""
