"""Who sold a call. The provider that a record names is often only the client library that made it."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from genai_prices.data import providers as _catalogue
from genai_prices.data_snapshot import find_provider_by_id
from genai_prices.types import ModelInfo, Provider

from spanfold.mapping.vocabulary import provider_name

# Their SDKs are the usual clients for other vendors' models too, and report their own name for those.
_CLIENT_LIBRARIES = (None, "openai", "anthropic")
# Anyone can serve these, so the name does not say whose price applies.
_OPEN_WEIGHTS = re.compile(
    r"gpt-oss|deepseek-(?!chat$|reasoner$)|llama|qwen|gemma|glm-|kimi|minimax-m|phi-?\d|nemotron|whisper-large"
    r"|mi[xn]i?s?tral|devstral|mistral-(?:7b|nemo|small-?\d)|command-[ar]|^mistral$"
)
# As in `deepseek-r1:8b`. Bedrock's `-v1:0`, OpenAI's `ft:…` and OpenRouter's `:free` are no tags.
_LOCAL_TAG = re.compile(r"^(?!ft:)[^:]+:(?:latest|e?\d+(?:\.\d+)?(?:x\d+)?[bm]|q\d|instruct|cloud)")
_LOCAL_SERVER = re.compile(r"ollama|:11434(?!\d)")
_PROFILE = re.compile(r"(?:^|/)(?:global|us|us-gov|eu|apac|au|jp|ca|in)\.[a-z]+\.")
_PROVIDERS_OF_EMBEDDINGS = {"text-embedding-3": "openai", "text-embedding-ada": "openai"}


class Sale(NamedTuple):
    model: ModelInfo | None
    """None when there is no price."""
    is_sellers_own: bool = True
    """False for a model that the seller resells at its maker's list price, without the maker's discounts."""
    is_certain: bool = False
    """The address decided it, so it outranks what another record of the same call suggests."""


@lru_cache(maxsize=1024)
def likely_provider(model: str) -> str | None:
    vendor = _vendor_of(model.lower())
    return provider_name(vendor.id) if vendor else None


@lru_cache(maxsize=4096)
def find_sale(provider: str | None, address: str | None, name: str) -> Sale:
    """`address` is the host or the URL that the call went to. `name` is in lower case."""
    # Routers and Gemini's own SDK put a path before the name: openai/gpt-4o, models/gemini-2.5-pro.
    spellings = (name, bare := name.rpartition("/")[2])
    if seller := _seller_at(address or ""):
        return _first_sale([seller], spellings)._replace(is_certain=True)
    is_open = _OPEN_WEIGHTS.search(bare) is not None
    if _LOCAL_TAG.match(bare) or (is_open and _LOCAL_SERVER.search(address or "")):
        return Sale(None, is_certain=True)
    named = find_provider_by_id(_catalogue, provider) if provider else None
    if provider not in _CLIENT_LIBRARIES:
        return _first_sale([named], spellings)
    # An unknown address is a proxy for a model that only its maker serves. An open model may run right there.
    if is_open and not _is_bedrocks(name) and (address or bare != name):
        return Sale(None, is_certain=bool(address))
    return _first_sale([named, _vendor_of(name), _vendor_of(bare)], spellings)


def most_exact_first(names: list[str]) -> list[str]:
    """Bedrock prices a model by the inference profile in the request, and answers with the bare model."""
    return sorted(names, key=lambda name: (not _PROFILE.search(name), not _is_bedrocks(name)))


def _first_sale(sellers: list[Provider | None], spellings: tuple[str, str]) -> Sale:
    for spelling in spellings:
        for seller in sellers:
            if seller and (model := seller.find_model(spelling, all_providers=_catalogue)):
                return Sale(model, any(model is own for own in seller.models))
    return Sale(None)


def _seller_at(address: str) -> Provider | None:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
    except ValueError:
        return None
    url = f"https://{parts.hostname}{parts.path or '/'}"
    return next((seller for seller in _catalogue if re.match(seller.api_pattern, url)), None)


def _is_bedrocks(name: str) -> bool:
    """Its ids put the maker before the model, as in us.anthropic.claude-sonnet-4-5-20250929-v1:0."""
    return any(maker in name for maker in ("anthropic.claude", "amazon.nova", "amazon.titan", "meta.llama"))


def _vendor_of(name: str) -> Provider | None:
    stated = next(
        (seller for start, seller in _PROVIDERS_OF_EMBEDDINGS.items() if name.startswith(start)), None
    )
    if stated or _is_bedrocks(name):
        return find_provider_by_id(_catalogue, stated or "aws")
    return next(
        (seller for seller in _catalogue if seller.model_match and seller.model_match.is_match(name)), None
    )
