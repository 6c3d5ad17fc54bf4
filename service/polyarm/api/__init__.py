"""HTTP: the app, its routes, access and errors."""
