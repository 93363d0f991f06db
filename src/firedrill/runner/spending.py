"""Pricing model calls, and holding a command to its limits on tokens and cost."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from threading import Lock
from typing import TYPE_CHECKING

from firedrill.model.errors import UsageError
from firedrill.model.evidence import ModelCall
from firedrill.model.signal import AbortSignal
from firedrill.model.usage import ModelUsage, total
from firedrill.model.wording import dollars
from firedrill.runner.options import RunOptions

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# Their models cannot be self-hosted, so behind a gateway the name alone gives the list price.
_CLOSED_PROVIDERS = ("anthropic", "google", "openai")


@cache
def has_prices() -> bool:
    return find_spec("genai_prices") is not None


def cost_of(call: ModelCall) -> float | None:
    """Return a call's list price in US dollars, or None if that is not known."""
    if not (call.usage and has_prices() and (listed := _listing(call.model, f"https://{call.host}{call.path}"))):
        return None
    from genai_prices import Usage

    tokens = call.usage
    usage = Usage(
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        cache_read_tokens=tokens.cache_read_tokens,
        cache_write_tokens=tokens.cache_write_tokens,
    )
    with suppress(ValueError):
        price = listed.model.calc_price(usage, listed.provider)
        return float(price.total_price) or None  # the list has 0 for some models whose price it lacks
    return None


@lru_cache(maxsize=256)
def _listing(model: str, url: str) -> "PriceCalculation | None":
    """Find a model in the price list, which takes longer than working out a price."""
    from genai_prices import Usage, calc_price  # slow, so only a run with a model pays for it

    with suppress(LookupError, ValueError):
        return calc_price(Usage(), model, provider_api_url=url)
    with suppress(LookupError, ValueError):
        if (listed := calc_price(Usage(), model)).provider.id in _CLOSED_PROVIDERS:
            return listed
    return None


class SpendingLimit:
    """Adds up what models took, the simulated user's too, and stops the work once that passes a limit."""

    def __init__(self, options: RunOptions) -> None:
        if options.max_cost is not None and not has_prices():
            raise UsageError("--max-cost needs prices. Run pip install 'firedrill-py[prices]', or use --max-tokens.")
        self.usage: ModelUsage | None = None
        self.reason: str | None = None  # why it stopped
        self.is_set = bool(options.max_cost or options.max_tokens)
        self.forward: Callable[[ModelUsage], None] | None = None  # in a worker, to the process that sees all workers
        self._max_cost = options.max_cost
        self._max_tokens = options.max_tokens
        self._lock = Lock()

    def add(self, usage: ModelUsage | None, stop: AbortSignal) -> None:
        if usage is None:
            return
        if self.is_set and self.forward:
            self.forward(usage)
        with self._lock:
            self.usage = total([self.usage, usage])
            if self.is_set:
                self.reason = self.reason or self._why_stop()
        if self.reason:
            stop.abort(self.reason)

    def _why_stop(self) -> str | None:
        spent = total([self.usage, self.usage and self.usage.user]) or ModelUsage()
        if self._max_tokens is not None and spent.tokens > self._max_tokens:
            return f"Stopped at {spent.tokens:,} tokens, past --max-tokens {self._max_tokens:,}."
        if self._max_cost is not None and (cost := spent.cost_usd or 0) > self._max_cost:
            return f"Stopped at {dollars(cost)}, past --max-cost {self._max_cost:g}."
        if spent.uncounted:
            return (
                "Stopped, since a model's reply did not count its tokens, so the limit cannot be kept. "
                "For an OpenAI stream, set include_usage in stream_options."
            )
        if self._max_cost is not None and spent.unpriced:
            return "Stopped, since a model has no known price, so --max-cost cannot be kept. Use --max-tokens."
        return None
