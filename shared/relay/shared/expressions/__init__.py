"""`${…}` values: a setting is compiled once, and rendered against each job's scope."""

from relay.shared.expressions.errors import ExpressionError
from relay.shared.expressions.lookup import Key, Reference, spell_path
from relay.shared.expressions.template import Mode, Template, compile_value

__all__ = ["ExpressionError", "Key", "Mode", "Reference", "Template", "compile_value", "spell_path"]
