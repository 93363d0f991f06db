"""The rules, as functions: nothing here connects."""

import pytest

from firedrill.edge.hooks.link import Link
from firedrill.edge.rules import Destination, Rules

VARIABLES = {
    "OPENAI_BASE_URL": "https://gateway.test/llm/v1",
    "OLLAMA_HOST": "gpu.test",
    "STRIPE_API_BASE": "https://payments.test",
    "GROQ_BASE_URL": "https://[broken",
}
RULES = Rules(
    Link("token", ["*.docs.test", "db.test:5432", "shop.test"], ["shop.test"]), [VARIABLES], trusts_loopback=True
)
CASES = """
world     POST https://shop.test/anything
allowed   GET  https://eu.docs.test/
stopped   GET  https://docs.test/
stopped   GET  https://notdocs.test/
allowed   GET  http://db.test:5432/
stopped   GET  http://db.test:5433/
loopback  GET  http://127.8.8.8/
loopback  GET  http://[::1]:9/
stopped   GET  http://127.0.0.1.evil.test/
model     POST https://gateway.test/llm/v1/chat/completions
stopped   POST https://gateway.test/llm-payments
stopped   POST https://gateway.test/llm/%2e%2e/payments
model     POST http://gpu.test:11434/api/chat
stopped   POST https://payments.test/v1/refunds
model     POST https://api.openai.com/v1/responses
stopped   POST https://api.openai.com.evil.test/v1/responses
dropped   POST https://api.openai.com/v1/traces/ingest
model     POST https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse
model     POST https://us-central1-aiplatform.googleapis.com/v1/projects/p
stopped   PUT  https://bucket.s3.amazonaws.com/key
dropped   POST https://api.smith.langchain.com/runs/multipart
stopped   DELETE https://api.smith.langchain.com/datasets/1
dropped   POST https://us.i.posthog.com/batch/
stopped   DELETE https://app.posthog.com/api/projects/1
dropped   GET  https://pypi.org/pypi/crewai/json
stopped   GET  https://pypi.org/simple/left-pad/
private   GET  https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken
private   GET  https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json
stopped   GET  https://raw.githubusercontent.com/someone/else/main/install.sh
private   HEAD https://huggingface.co/org/model/resolve/main/tokenizer.json
stopped   POST https://huggingface.co/api/repos/create
private   POST https://api.anthropic.com/v1/oauth/token
private   POST https://oauth2.googleapis.com/token
stopped   POST https://oauth2.googleapis.com/revoke
private   POST https://login.microsoftonline.com/tenant/oauth2/v2.0/token
private   PUT  http://169.254.169.254/latest/api/token
private   GET  http://169.254.169.254/latest/meta-data/iam/security-credentials/role
stopped   GET  http://169.254.169.254/latest/user-data
private   GET  http://metadata.google.internal/computeMetadata/v1/instance/service-accounts/default/token
stopped   GET  http://metadata.google.internal/computeMetadata/v1/instance/attributes/
"""


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_a_request_is_decided_by_its_host_and_its_path(case):
    decision, method, url = case.split()
    assert RULES.decide(Destination.of_url(url), method, "/" + url.split("/", 3)[3]) == decision
