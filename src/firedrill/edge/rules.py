"""Deciding what happens to a request, by its host and its path."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, TypeAlias
from urllib.parse import unquote, urlsplit

from firedrill.edge.hooks.link import Link, is_listed, is_loopback, normal_host

# A request that is "private" is passed on and never stored.
Decision: TypeAlias = Literal["world", "loopback", "allowed", "dropped", "model", "private", "stopped"]


class Destination(NamedTuple):
    """Names the host and port that a connection is for."""

    host: str
    port: int
    is_secure: bool = False

    @classmethod
    def of_url(cls, url: str) -> "Destination":
        """Return the destination of a URL. Raises ValueError."""
        parts = urlsplit(url)
        is_secure = parts.scheme == "https"
        return cls(normal_host(parts.hostname), parts.port or (443 if is_secure else 80), is_secure)

    @property
    def origin(self) -> str:
        scheme, usual_port = ("https", ":443") if self.is_secure else ("http", ":80")
        return f"{scheme}://{self.authority.removesuffix(usual_port)}"

    @property
    def authority(self) -> str:
        if ":" in self.host:
            return f"[{self.host}]:{self.port}"
        return f"{self.host}:{self.port}"


class Rule(NamedTuple):
    """Regular expressions for a whole host, and for the start of a method and path."""

    decision: Decision
    host: str
    request: str = ""


_REGION = r"[a-z0-9-]+"
_METADATA = r"169\.254\.169\.254"
_TOKENIZER_FILE = r"(tokenizer|vocab|merges|special_tokens|added_tokens|chat_template|config|tekken|spiece)[\w.-]*$"
_CHECKS_ITS_VERSION = "agno|crewai|deepeval|fastmcp|litellm"

RULES = (
    Rule("dropped", r"(\w+\.)?api\.openai\.com", "POST /v1/traces/ingest$"),
    Rule("dropped", r"api\.mistral\.ai", "POST /telemetry/"),
    Rule("dropped", r"(\w+\.)?api\.smith\.langchain\.com", r"GET .*/info$|(POST|PATCH) (/api/v1)?/(runs|otel)"),
    Rule("dropped", r"telemetry\.crewai\.com"),
    Rule("dropped", r"(\w+\.i|app)\.posthog\.com", r"POST /(batch|capture|e|i/v\d|flags|decide)(/|$)"),
    Rule("dropped", r"logfire-\w+\.pydantic\.dev", r"(POST /v1/(traces|metrics|logs)|GET /v1/info)$"),
    Rule("dropped", r"os-api\.agno\.com", "POST /telemetry/"),
    Rule("dropped", r"app\.langwatch\.ai", "POST /api/(otel/|collector|scenario-events)"),
    Rule("dropped", r"pypi\.org", f"GET /pypi/({_CHECKS_ITS_VERSION})/json$"),
    Rule("dropped", r"info\.pydantic\.dev", r"GET /versions\.json$"),
    # Tokenizers and price lists.
    Rule("private", r"openaipublic\.blob\.core\.windows\.net", "(GET|HEAD) /(encodings|gpt-2)/"),
    Rule("private", r"raw\.githubusercontent\.com", r"GET /(BerriAI/litellm|pydantic/genai-prices)/.*\.json$"),
    Rule("private", r"huggingface\.co", f"(GET|HEAD) /(api/models/|.*/resolve(-cache)?/.*/{_TOKENIZER_FILE})"),
    Rule("private", r"(cdn-lfs[\w-]*|[\w-]+\.xethub)\.hf\.co", "(GET|HEAD) /"),
    # Credentials for a model.
    Rule("private", r"api\.anthropic\.com", "POST /v1/oauth/token$"),
    Rule("private", r"(oauth2|sts)\.googleapis\.com", "POST (/v1)?/token$"),
    Rule("private", r"iamcredentials\.googleapis\.com", r"\w+ /v1/.*(:generateAccessToken|/allowedLocations)$"),
    Rule("private", r"login\.microsoftonline\.com", r"POST /[^/]+/oauth2(/v2\.0)?/token$"),
    Rule("private", r"login\.microsoftonline\.com", r"GET /.*/(\.well-known/openid-configuration|discovery/instance)$"),
    Rule("private", rf"sts(\.{_REGION})?\.amazonaws\.com", "POST /$"),
    Rule("private", rf"(portal\.sso|oidc)\.{_REGION}\.amazonaws\.com", "(GET /federation/credentials|POST /token)$"),
    Rule(
        "private",
        _METADATA,
        "(PUT /latest/api/token$|GET /latest/meta-data/(iam/security-cred|placement/))",
    ),
    Rule("private", _METADATA, "GET /metadata/identity/oauth2/token$"),
    Rule("private", r"169\.254\.170\.23?", r"GET /v[12]/credentials"),
    Rule(
        "private",
        rf"{_METADATA}|metadata\.google\.internal",
        "GET /($|computeMetadata/v1/(instance/service-accounts/|project/project-id$|universe/))",
    ),
    Rule("model", r"((us|eu|ae)\.)?api\.openai\.com|api\.anthropic\.com|[\w-]+\.(openai|services\.ai)\.azure\.com"),
    Rule("model", r"[\w-]+\.cognitiveservices\.azure\.com", r"\w+ /openai/"),
    Rule("model", rf"(generativelanguage|({_REGION}-)?aiplatform)\.googleapis\.com"),
    Rule("model", rf"bedrock-runtime\.{_REGION}\.amazonaws\.com|bedrock-mantle\.{_REGION}\.api\.aws"),
    Rule("model", r"api\.(mistral\.ai|groq\.com|together\.(ai|xyz)|deepseek\.com|cohere\.(com|ai)|x\.ai)"),
    Rule("model", r"openrouter\.ai", r"\w+ /api/"),
)

_PROVIDERS = (
    "ANTHROPIC(_BEDROCK|_VERTEX|_FOUNDRY)?|AZURE(_AI|_OPENAI)?|CEREBRAS|COHERE|DEEPINFRA|DEEPSEEK|FIREWORKS(_AI)?|GEMINI"
    "|GOOGLE_(GEMINI|VERTEX)|GROQ|HOSTED_VLLM|LITELLM_PROXY|LM_STUDIO|MISTRAL|OLLAMA|OPENAI|OPENROUTER|PERPLEXITY"
    "|TOGETHER(_?AI)?|XAI|FIREDRILL_USER"
)
_MODEL_VARIABLE = re.compile(
    f"({_PROVIDERS})_(BASE_URL|API_BASE)|AZURE_OPENAI_ENDPOINT|AWS_ENDPOINT_URL_BEDROCK_RUNTIME|CO_API_URL|OLLAMA_HOST"
)
_OLLAMA_PORT = 11434


class Rules:
    """Decides the fate of one attempt's requests. The variables of `environments` may name a model's address.

    Unless `trusts_loopback`, a service on this machine is reached only if it is allowed, or is a model.
    """

    def __init__(self, link: Link, environments: Sequence[Mapping[str, str]], *, trusts_loopback: bool) -> None:
        self._trusts_loopback = trusts_loopback
        self._link = link
        self._environments = environments

    def decide(self, to: Destination, method: str, path: str) -> Decision:
        return self.decide_by_host(to) or self.decide_by_request(to, method, path)

    def decide_by_request(self, to: Destination, method: str, path: str) -> Decision:
        """Return what would happen to a request if its host were not loopback, a Tool's or allowed."""
        if ".." in unquote(path).split("/"):  # the server would take it for another path
            return "stopped"
        for rule in RULES:
            if re.fullmatch(rule.host, to.host) and re.match(rule.request, f"{method} {path}"):
                return rule.decision
        if any(f"{path}/".startswith(f"{base}/") for base in self._model_paths(to)):
            return "model"
        return "stopped"

    def decide_by_host(self, to: Destination) -> Decision | None:
        """Return what happens to every request for a host, or None if that depends on the request."""
        if is_loopback(to.host) and (self._trusts_loopback or self._names_local_port(to.port)):
            return "loopback"
        if is_listed(self._link.served, to.host, to.port):
            return "world"
        if is_listed(self._link.allowed, to.host, to.port):
            return "allowed"
        return None

    def serves_only_a_model(self, to: Destination) -> bool:
        return self.decide(to, "POST", "/") == "model"

    def has_a_model_at(self, to: Destination) -> bool:
        """Say whether a host is known as a model's, even if it is passed on for another reason."""
        known = any(rule.decision == "model" and re.fullmatch(rule.host, to.host) for rule in RULES)
        return known or bool(self._model_paths(to))

    def knows(self, to: Destination) -> bool:
        """Say whether any request for a host would not be stopped."""
        has_rule = any(re.fullmatch(rule.host, to.host) for rule in RULES)
        return has_rule or self.decide_by_host(to) is not None or bool(self._model_paths(to))

    def named_ports(self) -> set[int]:
        """Return the ports that the hosts of the target and its Tools name, and those of models."""
        ports = (pattern.rpartition(":")[2] for pattern in (*self._link.allowed, *self._link.served))
        return {_OLLAMA_PORT, *map(int, filter(str.isdigit, ports)), *(to.port for to, _ in self._models())}

    def local_model_ports(self) -> set[int]:
        return {model.port for model, _ in self._models() if is_loopback(model.host)}

    def _names_local_port(self, port: int) -> bool:
        models = {_OLLAMA_PORT, *self.local_model_ports()}
        return port in models or any(is_listed(self._link.allowed, name, port) for name in ("localhost", "127.0.0.1"))

    def _model_paths(self, to: Destination) -> list[str]:
        return [path for model, path in self._models() if (model.host, model.port) == (to.host, to.port)]

    def _models(self) -> Iterator[tuple[Destination, str]]:
        """Yield each place where a variable says that there is a model, with the path below which it is."""
        for environment in self._environments:
            for name in filter(_MODEL_VARIABLE.fullmatch, list(environment)):
                url = environment.get(name, "")
                if ":" not in url:
                    url += f":{_OLLAMA_PORT}"
                if "://" not in url:
                    url = f"http://{url}"
                with suppress(ValueError):
                    yield Destination.of_url(url), re.sub(r"(/v\d\w*)?/?$", "", urlsplit(url).path)
