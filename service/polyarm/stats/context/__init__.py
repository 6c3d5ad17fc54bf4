"""Learning which arm is best for whom. docs/context-model.md explains the method.

`sampling` keeps a bounded sample of the log, `fitting` turns it into a `model.Model`, and that predicts.
"""
