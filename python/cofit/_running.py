"""Running one job on rows that are at the party only for that job."""

import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from cofit._client import Client
from cofit._errors import CofitError
from cofit._frames import Classes, Table
from cofit._job import Job


def run(
    party: Client,
    hosts: Mapping[str, str],
    keys: Mapping[str, Any],
    table: Table,
    ids: pd.Index | None,
    classes: Classes | None,
    progress: bool | None,
) -> Job:
    """`hosts` has each host's table, and `keys` the rest of the job file."""
    name = _table_name(party)
    party._store(name, table, ids, classes)
    try:
        data = {party.name: name, **hosts}
        job = party.submit({"guest": party.name, "hosts": list(hosts), "data": data, **keys})
        try:
            return job.wait(progress=progress)
        except KeyboardInterrupt:
            with suppress(CofitError):
                job.cancel("it was interrupted in Python")
            raise
    finally:
        try:
            party._remove(name)
        except CofitError:
            # Only an admin may remove a table, and only once its job cannot go on. The next job
            # replaces it, so that none pile up.
            party._spare_tables.append(name)


def _table_name(party: Client) -> str:
    prefix = f"python-{os.getpid()}-"
    with suppress(IndexError):
        # A forked child leaves its parent's tables alone.
        if (spare := party._spare_tables.pop()).startswith(prefix):
            return spare
    return prefix + secrets.token_hex(6)
