"""The one scheduler of background work.

It owns leases, retries, pacing and logging; the jobs are in `jobs`.
"""
