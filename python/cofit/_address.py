"""Where a party's operator port is, and the token for it."""

import fcntl
import ipaddress
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from cofit._errors import CofitError, UnreachableError

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Address:
    """`place` is a URL or a home folder. With no `token`, a home's own is used."""

    place: Path | httpx.URL
    token: str | None = field(default=None, repr=False)

    @staticmethod
    def choose(home: StrPath | None, url: str | None, token: str | None) -> "Address":
        """Fill in what is not given from the environment, as the command line does."""
        if home is not None and url is not None:
            raise ValueError("give either `home` or `url`, not both")
        if isinstance(home, str) and "://" in home:
            raise ValueError("the first argument is a home folder; give a URL as `url=`")
        if home is None and url is None:
            url = os.environ.get("COFIT_SERVER") or None
        if url is not None:
            return Address(_checked_url(url), token or os.environ.get("COFIT_TOKEN"))
        folder = Path(home or os.environ.get("COFIT_HOME") or "~/.cofit").expanduser().absolute()
        return Address(folder, token or os.environ.get("COFIT_TOKEN"))

    def resolve(self) -> tuple[httpx.URL, str]:
        """The URL and the token. A home is read each time, since a restart can change its port."""
        if isinstance(self.place, Path):
            url, token = _announced_url(self.place), self.token or _operator_token(self.place)
        elif self.token:
            url, token = self.place, self.token
        else:
            raise ValueError(f"{self.place} needs a token: give `token=`, or set COFIT_TOKEN")
        token = token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ValueError("a token is one line of ASCII text")
        return url, token

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled model is often shared, so it must not hold the token.
        if isinstance(self.place, httpx.URL):
            return Address.choose, (None, str(self.place), None)
        return (
            (Address.choose, (self.place, None, None)) if self.token else (Address, (self.place,))
        )


def _checked_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise ValueError("the server's address must look like https://HOST:PORT")
    if url.scheme == "http" and not _is_loopback(url.host):
        raise ValueError(
            f"a token is sent over plain HTTP only on loopback; use {url.copy_with(scheme='https')}"
        )
    return url


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _announced_url(home: Path) -> httpx.URL:
    # A live server holds a lock on this file. After a crash the file stays, but its port may
    # belong to another program by now, which must not be handed the token.
    try:
        with (home / "state" / "listening.json").open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return _checked_url(json.load(file)["value"]["local_url"])
    except (FileNotFoundError, NotADirectoryError):
        if not (home / "party.toml").exists():
            raise UnreachableError(
                f"there is no party in {home}; check the folder, or start a new LocalFederation"
            ) from None
    except OSError as error:
        raise CofitError(f"cannot read {home}: {error.strerror}; give `url=` and a token") from None
    raise UnreachableError(f"no server is running in {home}; start one with `cofit serve`")


def _operator_token(home: Path) -> str:
    path = home / "operator.token"
    try:
        return path.read_text()
    except OSError as error:
        raise CofitError(f"cannot read {path}: {error.strerror}; give `token=`") from None
