"""The public structs, the table that parses options from text, and the report's JSON."""

import json

from schema import Choice, Field, Option, Record, Schema, wrap

_REPORT_METHODS = """
/// For a terminal: control characters in a model's names are escaped.
std::string text() const;
std::string json() const;
"""


def generate(schema: Schema) -> dict[str, str]:
    settable = [option for option in schema.options if option.forms.parse]
    versioned = [record for record in schema.records if record.version]
    return {
        "include/ortlane/options.h#choices": "\n".join(map(_enum, schema.choices)),
        "include/ortlane/options.h#options": "".join(map(_option_member, schema.options)),
        "include/ortlane/report.h#stats": "".join(
            _member(f"std::uint64_t {name} = 0;", doc) for name, doc in schema.stats.items()
        ),
        "include/ortlane/report.h#records": "\n".join(map(_struct, schema.records)),
        "src/core/option_fields.h#fields": "".join(map(_option_field, settable)),
        "src/core/report.cpp#stats": "".join(f'{{"{name}", {name}}},\n' for name in schema.stats),
        "src/core/report.cpp#parts": "".join(
            _json_part(r) for r in schema.records if not r.version
        ),
        "src/core/report.cpp#json": "\n".join(_json_function(r, versioned) for r in versioned),
    }


def _member(declaration: str, doc: str) -> str:
    return f"{wrap(f'{doc}.', '  /// ')}{declaration}\n"


def _enumerator(word: object) -> str:
    return "automatic" if word == "auto" else str(word)


def _enum(choice: Choice) -> str:
    values = "".join(_member(f"{_enumerator(word)},", doc) for word, doc in choice.values.items())
    return f"/// {choice.doc}.\nenum class {choice.name} {{\n{values}}};\n"


def _option_member(option: Option) -> str:
    cpp = f"std::map<std::string, {option.forms.cpp}>" if option.key else option.forms.cpp
    if option.default is None:
        start = "{}"
    elif option.choice:
        start = f" = {cpp}::{_enumerator(option.default)}"
    elif option.type == "duration":
        start = f"{{{round(float(option.default) * 1e9)}}}"
    else:
        start = f" = {json.dumps(option.default)}"
    return _member(f"{cpp} {option.name}{start};", option.doc)


def _option_field(option: Option) -> str:
    placeholder = option.placeholder or option.forms.placeholder
    repeats = bool(option.key) or option.type in ("sizes", "paths")
    if option.key:
        placeholder = f"{option.key.upper()}={placeholder}"
    text = option.doc
    if option.choice:
        *others, last = option.choice.words
        text += f": {', '.join(others)} or {last}"
    if option.example:
        text += f". Example: {option.example}"
    info = [option.name, placeholder, text, *([True] if repeats else [])]
    literals = ", ".join(json.dumps(each) for each in info)
    rest = f"&Options::{option.name}, OptionScope::{option.scope}, {option.forms.parse}"
    return f"OptionField({{{literals}}}, {rest}),\n"


def _struct(record: Record) -> str:
    members = "".join(_member(_field_declaration(field), field.doc) for field in record.fields)
    if record.name == "Report":
        return f"/// {record.doc}.\nstruct ORTLANE_API Report {{\n{members}{_REPORT_METHODS}}};\n"
    return f"/// {record.doc}.\nstruct {record.name} {{\n{members}}};\n"


def _field_declaration(field: Field) -> str:
    cpp = field.forms.cpp
    if field.container == "list":
        return f"std::vector<{cpp}> {field.name};"
    if field.container == "map":
        return f"std::map<std::string, {cpp}> {field.name};"
    if field.type in ("int", "int64", "uint64", "real"):
        return f"{cpp} {field.name} = {field.start};"
    return f"{cpp} {field.name}{' = false' if field.type == 'bool' else ''};"


def _json_part(record: Record) -> str:
    names = ", ".join(field.name for field in record.fields)
    return f"NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE({record.name}, {names})\n"


def _json_function(record: Record, versioned: list[Record]) -> str:
    converted = {"setting", "stats", *(each.name for each in versioned)}
    entries = [f'{{"version", {record.version}}}']
    for field in record.fields:
        value = f"record.{field.name}"
        if field.type in converted:
            value = f"json_of({value})"
        entries.append(f'{{"{field.name}", {value}}}')
    return f"Json json_of(const {record.name}& record) {{ return {{{', '.join(entries)}}}; }}\n"
