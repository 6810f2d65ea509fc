"""What extraction raises. Each takes one message, so that it crosses a process boundary whole."""


class ExtractionError(ValueError):
    """A value could not be read from a page."""


class SelectorError(ExtractionError):
    """A CSS selector, XPath, regular expression or JMESPath is not valid."""


class MarkupError(ExtractionError):
    """A body is past the nesting limit, or is not the XML or JSON that it is read as."""


class FieldError(ExtractionError):
    """A model's field is missing from the page, or its text is not of the field's type."""
