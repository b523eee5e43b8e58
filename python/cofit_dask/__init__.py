"""The bridge between a cofit party and Dask. It has no API: the party and the workers call it.

It knows bundles, which are opaque lists of blocks, and tasks that make one bundle of others.
It stands beside the package `cofit` so that no worker has to import pandas or scikit-learn.
"""
