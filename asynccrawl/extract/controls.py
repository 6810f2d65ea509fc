"""A form's controls, and the entry list that HTML builds from them."""

import re
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from turbohtml import Element

_CONTROLS = ("input", "button", "select", "textarea")
_NO_DIRECTION = ("select", "checkbox", "radio", "number", "range", "date", "datetime-local", "month", "week", "time")
_FORM_END = re.compile(r"<!--.*?-->|<script\b.*?</script|(</form\b)", re.IGNORECASE | re.DOTALL)


class Upload(NamedTuple):
    filename: str
    content: bytes
    content_type: str = "application/octet-stream"


Entry = tuple[str, str | Upload]


def controls_of(form: Element, root: Element, source: str) -> list[Element]:
    """The enabled controls that `form` owns, in document order. The tree must have source positions."""
    lines = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]

    def offset(element: Element) -> int:
        line, column = element.position or (1, 0)
        return lines[line - 1] + column

    start = offset(form)
    end = next((found.start() for found in _FORM_END.finditer(source, start) if found[1]), len(source))

    def owns(control: Element) -> bool:
        if (name := control.attr("form")) is not None:
            return root.xpath_one("//*[@id = $name]", name=name) == form
        # In `<table><form><tr>...` the form ends up empty, yet owns every control up to its end tag.
        around = control.closest("form")
        return start < offset(control) < end if around is None else around == form

    return [
        control
        for control in root.iter_elements(_CONTROLS)
        if owns(control) and not control.matches(":disabled, datalist *, svg > *")
    ]


def type_of(control: Element) -> str:
    given = (control.attr("type") or "").lower()
    if control.tag == "button":
        return given if given in ("button", "reset") else "submit"
    return given if control.tag == "input" else control.tag


def is_submit(control: Element) -> bool:
    return type_of(control) in ("submit", "image")


def entry_list(controls: list[Element], submitter: Element | None, charset: str) -> list[Entry]:
    """This takes the controls out of their tree."""
    entries: list[Entry] = []
    # Checking a radio button unchecks the rest of its group.
    radios = {control.attr("name"): control for control in controls if type_of(control) == "radio" and control.checked}
    for control in controls:
        kind, name = type_of(control), control.attr("name") or ""
        if kind == "image" and control == submitter:
            entries += [(f"{name}.{axis}" if name else axis, "0") for axis in "xy"]
        elif not name or (kind == "radio" and radios.get(name) != control):
            continue
        elif control == submitter:
            entries.append((name, _button_value(control)))
        elif kind == "file":
            entries.append((name, Upload("", b"")))
        elif kind == "color":
            color = (control.attr("value") or "").lower()
            entries.append((name, color if re.fullmatch("#[0-9a-f]{6}", color) else "#000000"))
        elif kind == "hidden" and name.lower() == "_charset_":
            entries.append((name, charset))
        else:
            direction = "rtl" if control.matches(":dir(rtl)") else "ltr"
            for option in control.select("option:not([value])"):
                option.attrs["value"] = re.sub(r"[ \t\n\f\r]+", " ", option.text).strip(" ")
            if kind == "email":
                control.attrs["value"] = re.sub("[\r\n]", "", control.attr("value") or "")
            # turbohtml knows each type's value: selected options, sanitising and defaults.
            own = Element("form", children=[control.extract()]).form_data()
            entries += own
            if own and kind not in _NO_DIRECTION and (dirname := control.attr("dirname")):
                entries.append((dirname, direction))
    return entries


def _button_value(button: Element) -> str:
    return button.attr("value", "Submit" if button.tag == "input" else "") or ""


def chosen_by(data: Mapping[str, Any], buttons: list[Element]) -> Element | None:
    """The button that `data` presses: one with the same name and value, or else the same name."""
    named = [button for button in buttons if data.get(button.attr("name") or "") is not None]
    same = [button for button in named if _button_value(button) == str(data[button.attr("name") or ""])]
    return next(iter(same or named), None)


def filled(entries: list[Entry], data: Mapping[str, Any], controls: list[Element]) -> list[Entry]:
    """`entries` with each name in `data` given its new values, at the place of that name's first control."""
    order = {name: index for index, control in reversed(list(enumerate(controls))) if (name := control.attr("name"))}
    for name, given in data.items():
        control = controls[order[name]] if name in order else None
        values = [given] if _is_upload(given) or not isinstance(given, list | tuple) else given
        new = [(name, _value(name, value, control)) for value in values if value is not None and value is not False]
        place = order.get(name, len(controls))
        at = next(
            (index for index, (other, _) in enumerate(entries) if other == name or order.get(other, -1) > place),
            len(entries),
        )
        entries = entries[:at] + new + [entry for entry in entries[at:] if entry[0] != name]
    return entries


def _is_upload(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) in (2, 3) and isinstance(value[1], bytes)


def _value(name: str, value: Any, control: Element | None) -> str | Upload:
    if _is_upload(value):
        return Upload(*value)
    if isinstance(value, bytes):
        raise TypeError(f"The form field {name!r} is bytes; give a string, or (filename, bytes) for a file")
    if value is True:
        if control is not None and type_of(control) in ("checkbox", "radio"):
            return control.attr("value", "on") or ""
        return "on"
    return str(value)
