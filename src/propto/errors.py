"""The exceptions that propto raises on purpose."""


class ProptoError(Exception):
    """A refusal: the input is bad, or the answer is one that propto cannot vouch for."""

    def after(self, words: str) -> "ProptoError":
        """The same kind of refusal, with these words before it."""
        return type(self)(f"{words} {self}")


class ModelError(ProptoError):
    """The text of a model or of a question is at fault."""


class DataError(ProptoError):
    """The data cannot be read, break a rule of the model, or are impossible under it."""


class ImproperError(ProptoError):
    """Prior times likelihood has been shown to have no finite integral."""


class NotSettledError(ProptoError):
    """An integral, a search or a sample did not reach its accuracy."""
