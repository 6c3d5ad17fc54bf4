"""Off-policy evaluation: estimating from a log what another policy would have earned.

`replay` gives each decision an importance weight, `outcomes` deals with pending rewards and refuses weak
logs, and `weighing` computes the estimate. It is part of the client-only package, so it must not need NumPy.
"""
