"""The tools that a model was offered, from any dialect's attributes."""

import re
from collections import defaultdict
from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.scalars import as_dict, as_label, as_list, dig, first_of
from spanfold.model.message import ToolDefinition

_FLATTENED = re.compile(r"llm\.(?:tools|request\.functions)\.(\d+)\.(?:tool\.)?(\w+)")


def tool_definitions(attributes: dict[str, Any], request: Any = None) -> list[ToolDefinition]:
    flattened: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        if found := _FLATTENED.fullmatch(key):
            flattened[found[1]][found[2]] = value
    listed = as_list(decode_json(first_of(attributes, "gen_ai.tool.definitions", "ai.prompt.tools")))
    listed = listed or as_list(
        dig(decode_json(attributes.get("gcp.vertex.agent.llm_request")), "config", "tools")
    )
    listed = listed or as_list(dig(request, "tools"))
    tools = {}
    for item in listed or [fields.get("json_schema", fields) for fields in flattened.values()]:
        outer = as_dict(decode_json(item))
        for tool in map(
            as_dict,
            as_list(first_of(outer, "function_declarations", "functionDeclarations"))
            or [outer.get("function", outer)],
        ):
            if name := as_label(tool.get("name")):
                schema = first_of(tool, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
                tools[name] = ToolDefinition(
                    name, str(tool.get("description") or ""), as_dict(decode_json(schema))
                )
    return list(tools.values())
