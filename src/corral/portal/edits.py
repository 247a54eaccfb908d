"""What a reader has changed in a form. Only that is applied, so the rest stays as files and other admins have it."""

import json
from collections.abc import Mapping

from corral.model.errors import Refusal
from corral.portal.forms import Fields

SHOWN = "shown"  # the hidden field with the values that the form came with


def shown_values(form: Fields) -> Mapping[str, str]:
    try:
        values = json.loads(form.raw(SHOWN))
    except (ValueError, RecursionError):
        values = None
    if not (isinstance(values, dict) and all(isinstance(value, str) for value in values.values())):
        raise Refusal("The form does not say what it showed at first. Load the page again.")
    return values


def edited(form: Fields) -> dict[str, str]:
    """A box that is ticked has the value "on", and otherwise none."""
    return {name: form.text(name) for name, value in shown_values(form).items() if form.text(name) != value}
