"""A workflow whose every job leaves one trace outside."""

from tests.hooks.hooked import hooked


def posting(sink, **webhook):
    post = {"method": "POST", "url": sink.url + "/${trigger.payload.key}"}
    return hooked({"post": {"type": "http.request", "with": post}}, **webhook)


def posted(sink):
    return sorted(request.path[1:] for request in sink.received())
