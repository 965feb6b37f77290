"""The one exception that propto raises on purpose."""


class ProptoError(Exception):
    """A refusal: the input is bad, or the answer is one that propto cannot vouch for."""
