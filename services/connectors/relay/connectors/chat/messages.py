"""A message in Slack's and Teams' forms. Text goes only where neither reads markup or mentions."""

import html
import re
from collections.abc import Callable
from typing import Any

from relay.shared import jsontext
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.steps.types.delivery import PostMessage

Body = dict[str, Any]
_SLACK_SECTION = 3000
_SLACK_HEADER = 150
# Teams takes about 28 KB, and may count two bytes for each character of the JSON.
_TEAMS_TEXT = 10_000
_TEAMS_TITLE = 1000
_SLACK_MENTIONS = (
    ("here|channel|everyone", "<!{}>"),
    ("[UW][A-Z0-9]{2,}", "<@{}>"),
    ("S[A-Z0-9]{2,}", "<!subteam^{}>"),
)


def slack_message(message: PostMessage) -> tuple[Body, bool]:
    """The request's body, and whether the text had to be cut."""
    title, text = _cut(message.title, _SLACK_HEADER, _escaped), _cut(message.text, _SLACK_SECTION, _escaped)
    blocks: list[Body] = [
        {"type": kind, "text": {"type": "plain_text", "text": _escaped(words), "emoji": False}}
        for kind, words in (("header", title), ("section", text))
        if words.strip()
    ]
    marked_up = [_slack_mention(name.removeprefix("@")) for name in message.mention]
    if message.link:
        marked_up.append(f"<{_escaped(message.link).replace('|', '%7C')}>")
    if marked_up:
        blocks.append(
            {"type": "section", "text": {"type": "mrkdwn", "text": " ".join(marked_up), "verbatim": True}}
        )
    # `text` is what notifications show.
    body = {"text": _escaped(f"{title}\n{text}".strip()), "mrkdwn": False, "blocks": blocks}
    return body, (title, text) != (message.title, message.text)


def teams_message(message: PostMessage) -> tuple[Body, bool]:
    title, text = (
        _cut(message.title, _TEAMS_TITLE, jsontext.dumps),
        _cut(message.text, _TEAMS_TEXT, jsontext.dumps),
    )
    # A TextBlock is Markdown; a TextRun is not.
    blocks: list[Body] = [
        {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": _inert(words), **style}]}
        for words, style in ((title, {"weight": "Bolder", "size": "Medium"}), (text, {}))
        if words.strip()
    ]
    people = [
        {"type": "mention", "text": f"<at>{html.escape(name)}</at>", "mentioned": {"id": name, "name": name}}
        for name in message.mention
    ]
    if people:
        blocks.append(
            {"type": "TextBlock", "text": " ".join(str(each["text"]) for each in people), "wrap": True}
        )
    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": blocks,
        "actions": [{"type": "Action.OpenUrl", "title": "Open", "url": message.link}] if message.link else [],
        "msteams": {"width": "Full", "entities": people},
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}, (title, text) != (message.title, message.text)


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _inert(text: str) -> str:
    """Even a TextRun expands {{DATE(...)}}, and Teams looks for <at> anywhere. A word joiner stops both."""
    return re.sub(r"(?i)(\{(?=\{(?:DATE|TIME)\()|<(?=/?at\b))", "\\1\u2060", text)


def _slack_mention(name: str) -> str:
    for pattern, form in _SLACK_MENTIONS:
        if re.fullmatch(pattern, name):
            return form.format(name)
    raise StepFailed(
        ErrorKind.CONFIGURATION,
        f"mention: Slack cannot notify '{name}'. Use here, channel, or an id such as U024BE7LH.",
    )


def _cut(text: str, limit: int, encode: Callable[[str], str]) -> str:
    """As much of it as fits the limit once encoded."""
    kept = text[:limit]
    while (size := len(encode(kept if kept == text else kept + "…"))) > limit:
        kept = kept[: len(kept) * limit // size]
    return text if kept == text else kept + "…"
