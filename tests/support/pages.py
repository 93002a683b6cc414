"""Reading the dashboard's pages without a browser."""

import html
import re

OURS = {"Sec-Fetch-Site": "same-origin"}


def source_of(server, path, status=200, /, **parameters):
    response = server.http.get(path, params=parameters or None)
    assert response.status_code == status, f"{path}: {words(response.text)[:500]}"
    return response.text


def words(source):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", source)).split())


def text_of(server, path, status=200, /, **parameters):
    return words(source_of(server, path, status, **parameters))


def links_in(source):
    return [html.unescape(link) for link in re.findall(r'<a [^>]*href="([^"]*)"', source)]


def submit(server, path, status=303, **fields):
    response = server.http.post(path, data=fields)
    assert response.status_code == status, words(response.text)
    return words(response.text)
