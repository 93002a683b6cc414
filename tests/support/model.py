"""A scripted model on loopback: it asks for each of a list of tools in turn, and then answers."""

import json
from uuid import uuid4

from tests.support.loopback import Handler, LoopbackServer

ANSWER = "Order A-17 is on its way. " * 12 + "It arrives on Friday."
USAGE = {"prompt_tokens": 120, "completion_tokens": 30, "total_tokens": 150}


class ScriptedModel(LoopbackServer):
    def __init__(self, tools=(("lookup_order", {"order_id": "A-17"}),)):
        super().__init__(_Handler)
        self.tools = tools
        self.requests = []

    def reply(self, path, headers, request):
        offered = {tool["function"]["name"] for tool in request.get("tools", [])}
        done = sum(message["role"] == "tool" for message in request["messages"])
        message = {"role": "assistant", "content": ANSWER}
        for name, arguments in [tool for tool in self.tools if tool[0] in offered][done : done + 1]:
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"id": f"call_{uuid4().hex[:8]}", "type": "function", "function": function}
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "stop" if message["content"] else "tool_calls",
        }
        head = {"id": f"chatcmpl-{uuid4().hex}", "object": "chat.completion", "created": 1}
        return 200, head | {"model": request["model"], "choices": [choice], "usage": USAGE}


class _Handler(Handler):
    def respond(self, body):
        request = json.loads(body)
        self.server.requests.append(request)
        status, reply, *headers = self.server.reply(self.path, self.headers, request)
        return status, dict([("Content-Type", "application/json"), *headers]), json.dumps(reply).encode()
