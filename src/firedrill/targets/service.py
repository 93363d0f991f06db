"""An `http` target: an agent that is already running as a service."""

from urllib.parse import urlsplit

from firedrill.bindings.http.client import exchange
from firedrill.model.values import Json
from firedrill.source.target import HttpTarget
from firedrill.targets.agent import TargetHost, Turn
from firedrill.targets.errors import TargetError
from firedrill.targets.messages import MAX_MESSAGE_BYTES, excerpt, input_of, output_of


class HttpAgent:
    """Sends each interaction to the service as one request."""

    stoppable = True

    def __init__(self, target: HttpTarget, host: TargetHost) -> None:
        self._target = target
        self._host = host

    def act(self, turn: Turn) -> Json:
        target = self._target
        self._check_url()
        headers = {"accept": "application/json", "content-type": "application/json"}
        headers |= {
            name.lower(): self._host.variable(var, name) for name, var in target.headers_from_environment.items()
        }
        try:
            status, body = exchange(
                target.method,
                target.url,
                headers,
                input_of(turn.invocation),
                signal=turn.signal,
                limit=MAX_MESSAGE_BYTES,
            )
        except OSError as error:
            message = f"No answer from {target.url}: {error}. Is the agent's service running?"
            raise TargetError("EXECUTION_FAILED", message, errorName=type(error).__name__) from None
        if 300 <= status <= 399:
            message = f"{target.url} redirected ({status}), which is never followed. Use the final URL."
            raise TargetError("HTTP_REDIRECT_FORBIDDEN", message, status=status)
        if not 200 <= status <= 299:
            message = f"{target.url} answered {status}."
            raise TargetError("HTTP_FAILED", message, status=status, bodyBytes=len(body), excerpt=excerpt(body))
        return output_of(body, "response", "Answer with JSON, or with nothing.")

    def close(self) -> None:
        pass

    def _check_url(self) -> None:
        url = urlsplit(self._target.url)
        if "@" in url.netloc:
            raise TargetError("URL_CREDENTIALS_FORBIDDEN", "The URL holds credentials. Use headersFromEnvironment.")
        if url.hostname not in ("127.0.0.1", "localhost", "::1") and not self._host.allow_remote_http:
            message = f"{url.hostname} is not this machine. To allow it, call run_drills(allow_remote_http=True)."
            raise TargetError("REMOTE_HTTP_FORBIDDEN", message, hostname=url.hostname)
