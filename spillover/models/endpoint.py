"""Posting images to the owner's HTTP endpoint, within its limits."""

import base64
import io
import math
import os
import re
import time
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

import requests
from PIL.Image import Image
from urllib3.util import Retry

from spillover.errors import InputError, require, require_count

_PASSING_FAILURES = (408, 429, 500, 502, 503, 504)
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 60.0  # seconds
_SECRET_PARAMETER = re.compile(r"(token|key|secret|password|signature|sig|code)=", re.IGNORECASE)


@dataclass(kw_only=True)
class Endpoint:
    """
    Args:
        url: Where a PNG is posted.
        send: As the request's `body`, as an uploaded `file`, or in base64 within `json` or
            a `form`.
        field: The name under which the last three hold it.
        token_env: The environment variable that holds the token.
        token_header: The header that carries it; Authorization gets "Bearer " before it.
        token_parameter: A query parameter to carry it instead.
        timeout: The seconds to wait for an answer.
        retries: Further attempts after a time-out or a passing failure, each after a longer wait.
        rate: The most requests a second.
        max_requests: The most requests in one command, retries included.
    """

    url: str
    send: Literal["body", "file", "json", "form"] = "body"
    field: str = "image"
    token_env: str | None = None
    token_header: str = "Authorization"
    token_parameter: str | None = None
    timeout: float = 30.0
    retries: int = 5
    rate: float = 10.0
    max_requests: int = 10_000

    def __post_init__(self) -> None:
        require_no_secret(self.url)
        require(
            urlsplit(self.url).scheme in ("http", "https"), "url must start with http or https."
        )
        require(self.send in ("body", "file", "json", "form"), "send is body, file, json or form.")
        require(self.timeout > 0 and self.rate > 0, "timeout and rate must be above 0.")
        require_count("retries", self.retries, 20, least=0)
        require(
            self.token_env is None or os.environ.get(self.token_env, "").strip(),
            "The environment variable that token_env names is not set.",
        )
        self._session = requests.Session()
        self._processes, self._sent, self._last_sent = 1, 0, -math.inf

    def share_among(self, processes: int) -> None:
        self._processes = processes

    def __call__(self, image: Image) -> object:
        request, wait = self._request(image), 0.0
        for attempt in range(self.retries + 1):
            self._take_turn(wait)
            wait = _FIRST_WAIT * 2**attempt
            try:
                # A redirect could take the images and the token to another host.
                response = self._session.post(
                    self.url, **request, timeout=self.timeout, allow_redirects=False
                )
            except requests.RequestException as error:
                failure = type(error).__name__  # Its text may hold the token.
                continue
            if 200 <= response.status_code < 300:
                return _content(response)
            failure = f"status {response.status_code}"
            if response.status_code not in _PASSING_FAILURES:
                break
            wait = max(wait, Retry().parse_retry_after(response.headers.get("Retry-After", "0")))
        raise InputError(
            f"{self.url} failed ({failure}) after {attempt + 1} attempt(s), "
            "so the image was not scored."
        )

    def _take_turn(self, wait: float) -> None:
        require(
            self._sent < self.max_requests // self._processes,
            f"{self.url} has reached max_requests, {self.max_requests:,}. Its answers are kept: "
            f"raise that limit, or repeat the command with the same --output.",
        )
        turn = self._last_sent + self._processes / self.rate
        time.sleep(max(turn - time.monotonic(), min(wait, _LONGEST_WAIT)))
        self._sent, self._last_sent = self._sent + 1, time.monotonic()

    def _request(self, image: Image) -> dict[str, Any]:
        image.save(buffer := io.BytesIO(), "PNG", compress_level=1)
        png, headers, parameters = buffer.getvalue(), {}, {}
        if self.token_env:
            token = os.environ[self.token_env].strip()
            if self.token_parameter:
                parameters[self.token_parameter] = token
            else:
                bearer = self.token_header.lower() == "authorization" and " " not in token
                headers[self.token_header] = f"Bearer {token}" if bearer else token
        payload: dict[str, object]
        if self.send == "body":
            payload, headers["Content-Type"] = {"data": png}, "image/png"
        elif self.send == "file":
            payload = {"files": {self.field: ("image.png", png, "image/png")}}
        else:
            encoded = {self.field: base64.b64encode(png).decode()}
            payload = {"json" if self.send == "json" else "data": encoded}
        return payload | {"headers": headers, "params": parameters}


def require_no_secret(url: str) -> None:
    """An address is saved with the settings and shown in reports."""
    parts = urlsplit(url)
    require(
        "@" not in parts.netloc and not _SECRET_PARAMETER.search(parts.query),
        "The service's url holds a password or a token, which would be saved with the run. Put it "
        "in an environment variable, and name that as token_env.",
    )


def _content(response: requests.Response) -> object:
    """JSON, or a label as one short line of plain text."""
    try:
        return response.json()
    except requests.JSONDecodeError:
        text = response.content.decode().strip()
        return text if re.fullmatch(r"[^<{\[\n]{1,200}", text) else None
