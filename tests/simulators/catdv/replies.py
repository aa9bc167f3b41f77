"""The shapes of CatDV's answers, and faults in those shapes for `CatdvSimulator.fail`."""

from starlette.responses import HTMLResponse, JSONResponse

from tests.simulators.server import Reply

# Every text that the simulator gives as an error has one of these in it, so a test can look for leaks.
NO_SEAT = "Web Client session limit reached (Maximum:{})."
BAD_PASSWORD = "Invalid user name or password"
NOT_SIGNED_IN = "Authentication Required"
SERVER_WORDS = "[com.squarebox.catdv]"
ERROR_TEXTS = ("session limit reached", BAD_PASSWORD, NOT_SIGNED_IN, SERVER_WORDS, "Data too long")


class Answer(Exception):
    """Ends the handling of a request with this response."""

    def __init__(self, response):
        self.response = response


def ok(data=None):
    return JSONResponse({"status": "OK"} | ({} if data is None else {"data": data}))


def failure(status, text):
    return JSONResponse({"status": status, "errorMessage": text})


def error(text):
    return failure("ERROR", f"{text} {SERVER_WORDS}")


def page(status, text):
    return HTMLResponse(
        f"<!doctype html><html><body><h1>HTTP Status {status}</h1>{text}</body></html>", status
    )


def exception(text, style):
    text = f"{text} {SERVER_WORDS}"
    if style == "html":
        return page(500, text)
    return JSONResponse({"status": 500, "error": "Internal Server Error", "message": text}, 500)


def _fault(response, after=False):
    return Reply(response.status_code, response.body, {"content-type": response.media_type}, after)


def busy():
    return _fault(failure("BUSY", NO_SEAT.format(2)))


def not_signed_in():
    return _fault(failure("AUTH", NOT_SIGNED_IN))


def modified():
    return _fault(failure("MODIFIED", f"Clip was changed by another user {SERVER_WORDS}"))


def refusal(text="Invalid request"):
    return _fault(error(text))


def crash(style="json", *, after=False):
    """An HTTP 500 with no envelope and no cookies."""
    return _fault(exception("java.lang.IllegalStateException", style), after)


def proxy_error(status=502, *, after=False):
    return _fault(page(status, "The upstream server did not answer"), after)


NOT_CATDV = {
    "html": Reply(200, "<html><body>Welcome</body></html>", {"content-type": "text/html"}),
    "other_json": Reply(200, {"status": "healthy"}),
    "redirect": Reply(302, headers={"location": "/login"}),
    "401": Reply(401, "Unauthorized", {"www-authenticate": 'Basic realm="intranet"'}),
    "404": _fault(page(404, "Not Found")),
}
