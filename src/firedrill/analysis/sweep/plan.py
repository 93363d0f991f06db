"""Say what a sweep is about to spend, before it does."""

from firedrill.model.text import counted
from firedrill.model.usage import ModelUsage, total
from firedrill.model.wording import dollars


def attempts_text(attempts: int, left_out: int) -> str:
    text = f"Making {counted(attempts, 'more attempt')}"
    return text + (f"; --max-attempts leaves out {left_out:,}." if left_out else ".")


def cost_text(attempts: int, clean: ModelUsage | None) -> str:
    """Word what this many attempts would cost, if each took what the clean run and its simulated user did."""
    usage = total([clean, clean and clean.user])
    if not (usage and attempts):
        return ""
    calls = counted(usage.calls * attempts, "model call")
    if not usage.tokens:
        return f"Going by the clean run, that is about {calls}, whose tokens are not known."
    price = "at an unknown price"
    if usage.cost_usd is not None:
        price = f"for {dollars(usage.cost_usd * attempts)}"
    bound = "more than" if usage.uncounted or usage.other_formats or (usage.unpriced and usage.cost_usd) else "about"
    tokens = counted(usage.tokens * attempts, "token")
    return f"Going by the clean run, that is {bound} {tokens} {price}, less what is replayed."
