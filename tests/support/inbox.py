"""A webhook on loopback, for alerts."""

import json

from tests.support.loopback import Handler, LoopbackServer


class Inbox(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.messages, self.status = [], 200
        self.flags = ("--alert-to", f"oncall={self.url.replace('http', 'json')}/hook-secret")

    def titles(self, name):
        return [each["title"] for each in self.messages if f": {name}" in each["title"]]


class _Handler(Handler):
    def respond(self, body):
        if (status := self.server.status) == 200:
            self.server.messages.append(json.loads(body))
        return status, {}, b""
