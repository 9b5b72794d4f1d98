"""A report in the format that was asked for, and the JSON of every command."""

import json

from envscan.model import codec
from envscan.model.report import SCHEMA_VERSION, Report


def render(report: Report, form: str, colour: bool, verbose: bool) -> str:
    if form == "json":
        return _report_as_json(report)
    if form == "markdown":
        from envscan.output import markdown

        return markdown.render(report)
    from envscan.output import text

    return text.render(report, colour, verbose)


def as_json(indent: int = 2, /, **fields: object) -> str:
    return json.dumps({"schema_version": SCHEMA_VERSION, **codec.encode(fields)}, indent=indent) + "\n"


def _report_as_json(report: Report) -> str:
    """Findings are indented for people. A section of the snapshot takes one line, which is much faster."""
    document = report.to_dict(redact=False)
    sections = (f'    "{name}": {json.dumps(value)}' for name, value in document.pop("snapshot").items())
    head = as_json(**document).removesuffix("\n}\n")
    return head + ',\n  "snapshot": {\n' + ",\n".join(sections) + "\n  }\n}\n"
