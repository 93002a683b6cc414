"""Skills that show in a record's content: in its instructions, and in calls to a skill loader."""

import re
from collections.abc import Iterator
from typing import Any

from ahocorasick_rs import BytesAhoCorasick

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.content.messages import as_items, read_message, read_messages, tool_output
from spanfold.mapping.facts import Facts, Kind, SkillFacts, SkillLoad
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_dict, as_label, first_of
from spanfold.mapping.skills.matcher import SkillMatcher
from spanfold.mapping.source import Source

# Each loader, with the arguments that may hold the skill's name. `load_skill` is the decimalai SDK's, ADK's,
# CrewAI's and Microsoft Agent Framework's; `skills` is Strands'; `Skill` is the Claude Agent SDK's.
_LOADERS = {"load_skill": ("name", "skill_name", "skill"), "skills": ("skill_name",), "Skill": ("skill",)}
# Deep Agents has the model read the file.
_FILE_READER = "read_file"
_SKILL_FILE = re.compile(r"[/\\]([^/\\]+)[/\\]SKILL\.md$")
# Loaders answer a bad name with text, and not with an exception.
_REFUSAL = re.compile(
    r"load_skill( error| budget exhausted)?:|\w{0,40}error:|error (loading|executing|reading)\b"
    r"|an error occurred|(unknown|no such) skill|no skill (named|called|found)|(permission|access) denied"
    r"|(skill|file)\b.{0,200}\b(not found|does not exist)",
    re.IGNORECASE,
)
_LOADER_NAMES = frozenset({*_LOADERS, _FILE_READER})
_find_the_word = BytesAhoCorasick([b"kill", b"KILL"]).find_matches_as_indexes
_OTHER_ROLES = ("user", "assistant", "tool")


def add_observed(facts: Facts, reading: Reading, source: Source, known: SkillMatcher) -> None:
    loads: list[SkillLoad] = []
    if facts.kind is Kind.TOOL:
        if facts.tool_name in _LOADER_NAMES or names.SKILL_NAME in source.attributes:
            loads += _executed(facts, reading, source, known)
    elif facts.kind is Kind.CHAT or source.is_log:
        if known and (text := _instructions(reading)) and any(found := known.find(text)):
            facts.skills = facts.skills or SkillFacts()
            facts.skills.named, facts.skills.pasted = found
        # Most records have no word of skills, and their content need not be read again.
        if _find_the_word(source.payload):
            loads += [*_asked_for(facts, reading), *_returned(reading, known)]
    if loads:
        facts.skills = facts.skills or SkillFacts()
        facts.skills.loads = tuple(loads)


def _instructions(reading: Reading) -> str:
    texts = [_text_in(decode_json(reading.system))] if reading.system else []
    for item in as_items(reading.input):
        if type(item) is not dict or item.get("role") not in _OTHER_ROLES:
            texts += [
                turn.content or ""
                for turn in read_message(item, "user")
                if turn.role in ("system", "developer")
            ]
    return "\n".join(texts)


def _asked_for(facts: Facts, reading: Reading) -> Iterator[SkillLoad]:
    if facts.call and not _LOADER_NAMES.isdisjoint(facts.call.tool_names):
        for request in read_messages(reading.output, "assistant")[0].tool_calls:
            if name := _skill_in(request.name, request.arguments):
                yield SkillLoad("asked", name, request.id)


def _executed(facts: Facts, reading: Reading, source: Source, known: SkillMatcher) -> Iterator[SkillLoad]:
    attributes = source.attributes
    stated = None if names.SKILL_RESOURCE in attributes else as_label(attributes.get(names.SKILL_NAME))
    name = stated or _skill_in(facts.tool_name or "", reading.input)
    if name or facts.tool_name in _LOADERS:
        yield _with_result("ran", name, as_label(reading.tool_call_id), reading.output, known)


def _returned(reading: Reading, known: SkillMatcher) -> Iterator[SkillLoad]:
    """The results that this call is the first to be given. The fold keeps those that a loader gave."""
    for item in reversed(as_items(reading.input)):
        for message in read_message(item, "user"):
            if message.role == "assistant":
                return
            if message.role == "tool" and message.tool_call_id:
                yield _with_result("returned", None, message.tool_call_id, message.content, known)


def _with_result(
    stage: Any, name: str | None, call_id: str | None, result: Any, known: SkillMatcher
) -> SkillLoad:
    result = tool_output(decode_json(result))
    text = _text_in(result)
    bodies = known.find(text).bodies if known and text else ()
    refused = not bodies and bool(as_dict(result).get("error") or _REFUSAL.match(text.lstrip('" \n')))
    return SkillLoad(stage, name, call_id, refused, bodies)


def _skill_in(tool: str, arguments: Any) -> str | None:
    arguments = decode_json(arguments)
    if isinstance(arguments, str) and arguments.startswith("{'"):
        # A Python dictionary, as the SDK previews a tool's input.
        arguments = dict(re.findall(r"'(\w+)': '([^']*)'", arguments))
    fields = as_dict(as_dict(arguments).get("kwargs")) or as_dict(arguments)
    if tool == _FILE_READER:
        path = _SKILL_FILE.search(as_label(first_of(fields, "file_path", "path")) or "")
        return path[1] if path else None
    if tool == "load_skill" and isinstance(arguments, str) and re.fullmatch(r"[\w.:-]+", arguments):
        return as_label(arguments)
    return (as_label(first_of(fields, *_LOADERS.get(tool, ()))) or "").strip() or None


def _text_in(value: Any) -> str:
    """Every text in a value, with its line breaks as they are and not as JSON writes them."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return "\n".join(map(_text_in, value))
    return value if isinstance(value, str) else ""
