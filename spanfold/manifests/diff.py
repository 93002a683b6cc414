"""What differs between two of an agent's manifests. `agentversion` says how much each difference matters."""

from typing import Any, NamedTuple

from agentversion.compatibility import classify_compatibility
from agentversion.contract import contract_from_components
from agentversion.diff import ManifestDiff, diff_manifests
from agentversion.hasher import hash_surface

from spanfold.errors import InvalidError
from spanfold.mapping.prices.sellers import likely_provider
from spanfold.mapping.scalars import as_dict, as_label, as_number
from spanfold.mapping.vocabulary import provider_name
from spanfold.model.compat import Change

Components = dict[tuple[str, str], dict[str, Any]]
"""By type and name."""

# An agent has many of each of these, and one run shows only some.
_LISTED_TYPES = ("tool", "skill", "subagent")
_SCHEMA_HASHES = ("input_schema_hash", "output_schema_hash")


class Configuration(NamedTuple):
    """All that an agent is known to have had under one manifest."""

    manifest_id: str
    components: Components
    is_complete: bool


def configuration_after(
    before: Configuration | None, manifest_id: str, declared: list[dict[str, Any]], is_closed: bool
) -> Configuration:
    """An implicit manifest lists only what one run used, so whatever it does not mention stays as it was."""
    components = {(each["component_type"], each["component_name"]): _tidy(each) for each in declared}
    if is_closed or before is None:
        return Configuration(manifest_id, components, is_closed)
    if _models(before.components) and _has_decorators_models(components):
        components = {key: each for key, each in components.items() if key[0] != "model"}
    kept = {key: each for key, each in before.components.items() if key[0] in _LISTED_TYPES}
    return Configuration(manifest_id, kept | _completed(components, before.components), before.is_complete)


def diff(old: Configuration, new: Configuration) -> ManifestDiff:
    # What an implicit manifest is silent on is unknown, and so is no change.
    known = old.components if old.is_complete else _completed(old.components, new.components)
    current = new.components
    if not new.is_complete:
        current = {key: each for key, each in known.items() if key[0] in _LISTED_TYPES} | _completed(
            current, known
        )
    return diff_manifests(_contract(old.manifest_id, known), _contract(new.manifest_id, current))


def changes(old: Configuration, new: Configuration) -> list[Change]:
    """Each tool is judged alone, so that it counts only against the runs that used it."""
    whole = diff(old, new)
    found = []
    for surface in whole.changed_surfaces:
        if surface.surface != "tool_registry":
            alone = whole.model_copy(update={"changed_surfaces": [surface]})
            found.append(
                Change(
                    surface.surface,
                    False,
                    classify_compatibility(alone).recommended_decision,
                    surface.details,
                )
            )
            continue
        for key, tool in old.components.items():
            if key[0] == "tool" and tool != new.components.get(key):
                alone = diff(_only(old, key), _only(new, key))
                if details := [line for each in alone.changed_surfaces for line in each.details]:
                    found.append(
                        Change(key[1], True, classify_compatibility(alone).recommended_decision, details)
                    )
    return found


def _only(configuration: Configuration, key: tuple[str, str]) -> Configuration:
    return configuration._replace(
        components={key: configuration.components[key]} if key in configuration.components else {}
    )


def _contract(manifest_id: str, components: Components) -> dict[str, Any]:
    contract = contract_from_components([components[key] for key in sorted(components)])
    return {"manifest_id": manifest_id, "contract": contract}


def check(declared: list[dict[str, Any]]) -> None:
    """Refuses a manifest that could never be compared, before it can spoil its agent's history."""
    configuration, nothing = configuration_after(None, "", declared, True), Configuration("", {}, True)
    try:
        (
            diff(configuration, nothing),
            diff(nothing, configuration),
            hash_surface(_contract("", configuration.components)),
        )
    except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
        message = f"a schema_json does not follow the agentversion specification: {error}"
        raise InvalidError(message, "body", "components") from None


def _completed(partial: Components, other: Components) -> Components:
    """`partial`, with `other`'s word wherever it has none of its own."""
    stated = {component_type for component_type, _ in partial} | set(_LISTED_TYPES)
    if _has_decorators_models(partial) and _models(partial) & _models(other):
        stated.discard("model")
    completed = {key: each for key, each in other.items() if key[0] not in stated}
    for key, component in partial.items():
        if key[0] in stated:
            completed[key] = (
                other[key] if key in other and _is_only_a_name(component, other[key]) else component
            )
    return completed


def _has_decorators_models(components: Components) -> bool:
    """The decorator lists only the models that one run called, each under its own name."""
    return any(name == model_of(each) for (kind, name), each in components.items() if kind == "model")


def _is_only_a_name(tool: dict[str, Any], other: dict[str, Any]) -> bool:
    return tool["component_type"] == "tool" and not _has_schema(tool) and _has_schema(other)


def _has_schema(tool: dict[str, Any]) -> bool:
    return any(tool["schema_json"].get(key) for key in _SCHEMA_HASHES)


def _models(components: Components) -> set[str | None]:
    return {model_of(each) for (kind, _), each in components.items() if kind == "model"}


def model_of(component: dict[str, Any]) -> str | None:
    return as_label(component["schema_json"].get("model") or component["component_version"])


def _tidy(component: dict[str, Any]) -> dict[str, Any]:
    """One spelling for a provider, and only values of the types that `agentversion` expects."""
    details = dict(as_dict(component["schema_json"]))
    component = component | {"schema_json": details}
    if component["component_type"] == "model":
        details["model"] = model = model_of(component)
        details["provider"] = provider_name(details.get("provider")) or (
            likely_provider(model) if model else None
        )
        details |= {key: as_number(details.get(key)) for key in ("temperature", "top_p")}
    return component
