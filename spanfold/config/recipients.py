"""Where alerts may be sent. Only the operator says, so no key can aim the server at an address."""

import re

from spanfold.errors import StartupError


def read_recipients(given: list[str]) -> dict[str, str]:
    """From NAME=URL, each URL as Apprise takes it. No message quotes one, since it holds a secret."""
    if not given:
        return {}
    # Loaded here so that a server with no alerts starts without it.
    from apprise import Apprise

    recipients: dict[str, str] = {}
    for number, each in enumerate(given, 1):
        if not (parts := re.fullmatch(r"([\w.-]{1,64})=(\w+://.+)", each.strip())):
            raise StartupError(
                f"bad --alert-to (number {number}): write it as NAME=URL, such as oncall=slack://A/B/C"
            )
        name, url = parts.groups()
        if name in recipients:
            raise StartupError(f"bad --alert-to: the name {name} is given twice")
        if not Apprise().add(url):
            raise StartupError(
                f"bad --alert-to {name}: Apprise knows no such URL. For a plain webhook, write jsons://HOST/PATH"
            )
        recipients[name] = url
    return recipients
