"""The `polyarm simulate` command: its `options` make a `plan`, which is `run` and turned into `output`."""
