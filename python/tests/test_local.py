"""A local federation leaves nothing behind, and finds its binary."""

import os
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

import cofit
from support import python


@pytest.fixture
def homes(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def servers_in(folder):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [file] if os.fsencode(f"--home={folder}/") in file.read_bytes() else []
    return found


def test_the_parties_are_gone_when_the_block_ends_with_an_error(homes):
    with pytest.raises(ZeroDivisionError), cofit.LocalFederation("a", "b") as (a, b):
        assert (a.name, b.name, len(servers_in(homes))) == ("a", "b", 2)
        raise ZeroDivisionError
    assert servers_in(homes) == list(homes.iterdir()) == []
    with pytest.raises(cofit.UnreachableError, match="LocalFederation"):
        a.tables()


def test_a_failed_start_stops_the_parties_that_had_started(homes):
    with pytest.raises(cofit.CofitError, match="cannot make the party '--json; x'"):
        cofit.LocalFederation("a", "--json; x")
    assert servers_in(homes) == list(homes.iterdir()) == []
    with pytest.raises(ValueError, match="different names"):
        cofit.LocalFederation("a", "a")


def test_the_parties_are_gone_when_python_is_killed_though_its_fork_lives_on(homes):
    code = """if True:
        import os, signal, warnings, cofit
        federation = cofit.LocalFederation("a", "b")
        warnings.simplefilter("ignore", DeprecationWarning)
        if child := os.fork():
            print(child, flush=True)
        signal.pause()
    """
    with python(code, TMPDIR=str(homes)) as parent:
        child = int(parent.stdout.readline())
        try:
            assert len(servers_in(homes)) == 2
            parent.kill()
            for _ in range(3000):
                if not servers_in(homes):
                    break
                time.sleep(0.02)
            assert servers_in(homes) == list(homes.iterdir()) == []
        finally:
            parent.kill()
            os.kill(child, signal.SIGKILL)


def test_the_binary_is_found_by_the_record_of_the_installation(tmp_path, monkeypatch):
    record = tmp_path / "lib/cofit-0.dist-info/RECORD"
    record.parent.mkdir(parents=True)
    record.write_text("../bin/cofit,,\n")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cofit").symlink_to(os.environ["COFIT_BINARY"])
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path / "lib")
    monkeypatch.setenv("COFIT_BINARY", str(tmp_path / "absent"))
    with pytest.raises(cofit.CofitError, match=r"COFIT_BINARY is .*absent"):
        cofit.LocalFederation("a")
    monkeypatch.delenv("COFIT_BINARY")
    with cofit.LocalFederation("a") as (a,):
        assert a.tables().empty
