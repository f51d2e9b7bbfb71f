"""What explain, translate and diff return."""

from typing import Any


class Report(dict[str, Any]):
    """The command's JSON as a dict. Printing it gives the command's text."""

    __module__ = "poolkit"
    _text = ""

    @classmethod
    def _read(cls, text: str, data: str) -> "Report":
        import json  # here, to keep it out of `import poolkit`

        report = cls(json.loads(data))
        report._text = text.rstrip("\n")
        return report

    def __str__(self) -> str:
        return self._text
