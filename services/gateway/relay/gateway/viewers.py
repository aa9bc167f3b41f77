"""Takes the grants out of signed links in whatever a viewer is shown.

It works on any answer, so a link is covered whichever step made it and whichever field it ends up in.
"""

import re

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from relay.gateway.methods import Method
from relay.shared import heavy
from relay.shared.hiding import HIDDEN
from relay.shared.signed_links import ANY_GRANT, NAMED_GRANT, without_grants

# Brackets would make a workflow file invalid YAML, and the editor has what it shows checked.
_HIDDEN_IN_A_FILE = "(hidden)"


def hide_grants(method: Method, answer: Message) -> None:
    if method.service.endswith(".WorkflowService"):
        # An id that an author typed is part of the workflow, however random it looks.
        _hide(answer, _HIDDEN_IN_A_FILE, NAMED_GRANT)
    else:
        _hide(answer, HIDDEN, ANY_GRANT)


def _hide(message: Message, marker: str, grant: re.Pattern[str]) -> None:
    def shown(value: object) -> object:
        if isinstance(value, Message):
            _hide(value, marker, grant)
        return without_grants(value, marker, grant) if isinstance(value, str) else value

    heavy.checkpoint()
    for field, value in message.ListFields():
        if field.type not in (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_MESSAGE):
            continue
        if field.is_repeated:
            for key in list(value) if hasattr(value, "keys") else range(len(value)):
                if isinstance(each := shown(value[key]), str):
                    value[key] = each
        elif isinstance(each := shown(value), str):
            setattr(message, field.name, each)
