"""A client of `sweep serve`, for scripts and optimisation loops. It needs no extra."""

import http.client
import io
import json
import os
import ssl
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from sweep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Given = Mapping[str, Any] | str | os.PathLike[str]
ENDED = ("done", "failed", "cancelled")
_ANSWER_S = 300


class ServiceError(InputError):
    """The service refused, with this HTTP `status`; None if it could not be reached."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """`url` is the link that the service printed. The token is its own, or else SWEEP_TOKEN.

    It uses no proxy and follows no redirect, so the token goes to that address alone.
    """

    def __init__(
        self, url: str, token: str | None = None, *, cafile: Path | str | None = None
    ) -> None:
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
                raise ValueError
            self._host, self._port = parts.hostname, parts.port
        except ValueError:
            raise InputError("--url: must be like http://127.0.0.1:8800") from None
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self._path = f"{parts.path.rstrip('/')}/api/studies"
        in_link = parse_qs(parts.query).get("token", [""])[0]
        self._token = (token or in_link or os.environ.get("SWEEP_TOKEN", "")).strip()
        if not (self._token.isascii() and self._token.isprintable() and self._token):
            raise InputError("set SWEEP_TOKEN to the service's token, or give its whole link")
        try:
            self._tls = (
                ssl.create_default_context(cafile=cafile) if parts.scheme == "https" else None
            )
        except OSError as error:
            raise InputError(f"--cafile: {cafile} cannot be used: {error}") from None

    def _call(self, method: str, path: str, body: bytes | None = None, form: str = "json") -> bytes:
        connection = (
            http.client.HTTPSConnection(
                self._host, self._port, timeout=_ANSWER_S, context=self._tls
            )
            if self._tls
            else http.client.HTTPConnection(self._host, self._port, timeout=_ANSWER_S)
        )
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": f"application/{form}"}
        try:
            connection.request(method, self._path + path, body, headers)
            response = connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise ServiceError(f"cannot reach the service at {self.url}: {error}") from None
        finally:
            connection.close()
        if response.status < 300:
            return content
        try:
            detail = str(json.loads(content)["detail"])
        except (ValueError, KeyError, TypeError):
            detail = f"{self.url} answered {response.status} {response.reason}"
        raise ServiceError(detail, response.status)

    def _send(self, path: str, given: Given) -> dict[str, Any]:
        if isinstance(given, Mapping):
            from sweep.study.files import plain

            body = json.dumps(plain(given), default=lambda array: array.tolist()).encode()
            return json.loads(self._call("POST", path, body))
        try:
            body = Path(given).read_bytes()
        except OSError as error:
            raise InputError(
                f"{given}: cannot read it ({error.strerror}); check the path"
            ) from None
        form = "json" if Path(given).suffix.lower() == ".json" else "toml"
        return json.loads(self._call("POST", path, body, form))

    def submit(self, study: Given, name: str | None = None) -> str:
        """Queue a dict or a file, and return its id. Its paths start at the service's root."""
        name = name or ("study" if isinstance(study, Mapping) else Path(study).name[-100:])
        return self._send(f"?{urlencode({'name': name})}", study)["id"]

    def studies(self) -> list[dict[str, Any]]:
        """Return the status of every study."""
        return json.loads(self._call("GET", ""))

    def status(self, id: str) -> dict[str, Any]:
        """Return a study's `state`, `error` and `progress`."""
        return json.loads(self._call("GET", _of(id)))

    def wait(
        self,
        id: str,
        timeout: float | None = None,
        *,
        patience: float = 120,
        on_status: Callable[[dict[str, Any]], None] | None = None,
    ) -> dict[str, Any]:
        """Return a study's status once it has ended, or raise TimeoutError.

        The service may be away for `patience` seconds, as for a restart.
        """
        began = heard = time.monotonic()
        while True:
            try:
                status = self.status(id)
                heard = time.monotonic()
                if on_status:
                    on_status(status)
                if status["state"] in ENDED:
                    return status
            except ServiceError as error:
                if error.status not in (None, 502, 503) or time.monotonic() > heard + patience:
                    raise
            spent = time.monotonic() - began
            if timeout is not None and spent > timeout:
                raise TimeoutError(f"study {id} has not ended within {timeout:g} s")
            time.sleep(min(1, 0.03 + spent / 10))

    def download(self, id: str, format: str = "parquet") -> bytes:
        """Return the rows so far as "parquet", "csv" or "json"."""
        return self._call("GET", f"{_of(id)}/results?{urlencode({'format': format})}")

    def results(self, id: str) -> "pd.DataFrame":
        """Return the rows so far."""
        return _frame(self.download(id))

    def query(self, id: str, sql: str) -> "pd.DataFrame":
        """Run one SELECT on a study's tables `results`, `history` and `scores`."""
        body = json.dumps({"sql": sql}).encode()
        return _frame(self._call("POST", f"{_of(id)}/query?format=parquet", body))

    def answer(self, id: str) -> dict[str, Any]:
        """Return what a study's `[optimize]` or `[calibrate]` section found."""
        return json.loads(self._call("GET", f"{_of(id)}/answer"))

    def extend(self, id: str, addition: Given) -> dict[str, Any]:
        """Add to a study's grid, as in `{"grid": {"display.contrast": [50]}}`."""
        return self._send(f"{_of(id)}/extend", addition)

    def cancel(self, id: str) -> dict[str, Any]:
        """Stop a study, and keep its rows."""
        return json.loads(self._call("POST", f"{_of(id)}/cancel"))

    def resume(self, id: str) -> dict[str, Any]:
        """Queue a study again, for the rows that it lacks."""
        return json.loads(self._call("POST", f"{_of(id)}/resume"))

    def run(self, study: Given, name: str | None = None) -> "pd.DataFrame":
        """Submit a study, wait for it, and return its rows. One that does not finish raises."""
        status = self.wait(self.submit(study, name))
        if status["state"] != "done":
            raise ServiceError(
                f"study {status['id']} {status['state']}: {status['error'] or 'by request'}", 200
            )
        return self.results(status["id"])


def _of(id: str) -> str:
    return f"/{quote(id, safe='')}"


def _frame(parquet: bytes) -> "pd.DataFrame":
    import pandas as pd

    return pd.read_parquet(io.BytesIO(parquet))
