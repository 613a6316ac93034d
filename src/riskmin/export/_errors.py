"""The refusal of a part of a model that has no exported form."""


class CannotExport(ValueError):
    def __init__(self, part: str, reason: str) -> None:
        super().__init__(f"{part} cannot be exported: {reason}.")
