"""The keywords of `Model`, and the report's dataclasses."""

from schema import Field, Option, Record, Schema, snake_case, wrap

PACKAGE = "bindings/python/ortlane"

# Released with the default None, which leaves the value to the library.
_NONE_BY_DEFAULT = {"cache_limit"}
# Released as a dict from rows to batches, where the other languages have a list of records.
_BUCKET = "BucketReport"

_RECORDS_HEAD = '''"""What a model runs on, and which paths it takes."""

from dataclasses import dataclass, field
from typing import Any

'''
_REPORT_TAIL = """    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text.rstrip("\\n")
"""


def generate(schema: Schema) -> dict[str, str]:
    records = [record for record in schema.records if record.name != _BUCKET]
    keywords = [option for option in schema.options if option.scope != "pipeline"]
    return {
        f"{PACKAGE}/_model.py#options": _constructor(keywords),
        f"{PACKAGE}/_report.py": "".join(
            [_RECORDS_HEAD, *map(_dataclass, records), *map(_reader, records)]
        ),
    }


def _constructor(options: list[Option]) -> str:
    docs = "".join(
        wrap(f"{each.name}: {each.doc}. {each.forms.python_note}", " " * 12, " " * 16)
        for each in options
    )
    # A list of devices is one setting, where any other list is a setting for each item.
    arguments = "".join(
        f"{each.name}={f'[{each.name}]' if each.type == 'device' else each.name},"
        for each in options
        if each.forms.parse
    )
    return f'''\
    def __init__(self, source: Source, *, {"".join(map(_keyword, options))}) -> None:
        """Loads a model.

        Args:
            source: A path, or the file's bytes.
{docs}        """
        options = settings({arguments})
'''


def _keyword(option: Option) -> str:
    python = f"Mapping[str, {option.forms.python}]" if option.key else option.forms.python
    if option.default is None or option.name in _NONE_BY_DEFAULT:
        return f"{option.name}: {python} | None = None,"
    return f"{option.name}: {python} = {option.default!r},"


def _dataclass(record: Record) -> str:
    docs = "".join(wrap(f"{each.name}: {each.doc}.", " " * 8, " " * 12) for each in record.fields)
    fields = "".join(f"    {each.name}: {_annotation(each)}\n" for each in record.fields)
    return f'''
@dataclass(frozen=True)
class {record.name}:
    """{record.doc}.

    Attributes:
{docs}    """

{fields}{_REPORT_TAIL if record.name == "Report" else ""}'''


def _annotation(field: Field) -> str:
    if field.type == _BUCKET:
        return "dict[int, int]"
    item = field.forms.python
    return {"": item, "list": f"list[{item}]", "map": f"dict[str, {item}]"}[field.container]


def _reader(record: Record) -> str:
    arguments = "".join(f"{field.name}={_value(field)}," for field in record.fields)
    parameter, argument = (", text: str", "text=text,") if record.name == "Report" else ("", "")
    return f"""
def read_{snake_case(record.name)}(fields: dict[str, Any]{parameter}) -> {record.name}:
    return {record.name}({arguments}{argument})
"""


def _value(field: Field) -> str:
    parsed = f'fields["{field.name}"]'
    if field.type == _BUCKET:
        return f'{{each["rows"]: each["batches"] for each in {parsed}}}'
    if field.type == "setting":
        return f'[(each["name"], each["text"]) for each in {parsed}]'
    if not field.is_record:
        return parsed
    read = f"read_{snake_case(field.type)}"
    return f"[{read}(each) for each in {parsed}]" if field.container else f"{read}({parsed})"
