"""The public structs, the table that parses options from text, and the report's JSON."""

import json

from schema import Choice, Field, Option, Record, Schema, snake_case, wrap

_REPORT_METHODS = """
/// For a terminal: control characters in a model's names are escaped.
std::string text() const;
std::string json() const;
"""


def generate(schema: Schema) -> dict[str, str]:
    settable = [option for option in schema.options if option.forms.parse]
    return {
        "include/ortlane/options.h#choices": "\n".join(map(_enum, schema.choices)),
        "include/ortlane/options.h#options": "".join(map(_option_member, schema.options)),
        "include/ortlane/report.h#stats": "".join(
            _member(f"std::uint64_t {name} = 0;", doc) for name, doc in schema.stats.items()
        ),
        "include/ortlane/report.h#records": "\n".join(map(_struct, schema.records)),
        "src/core/option_fields.h#fields": "".join(
            f'OptionField{{"{each.name}", &Options::{each.name}, OptionScope::{each.scope}}},\n'
            for each in settable
        ),
        "src/core/options.cpp#parsers": "".join(map(_parser, settable)),
        "src/core/report.cpp#stats": "".join(f'{{"{name}", {name}}},\n' for name in schema.stats),
        "src/core/report.cpp#json": "\n".join(map(_json_function, schema.records)),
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


def _parser(option: Option) -> str:
    member, value = f"to.{option.name}", option.forms.parse
    placeholder = option.placeholder or option.forms.placeholder
    repeats = bool(option.key) or option.type in ("sizes", "paths")
    if option.key:
        placeholder = f"{option.key.upper()}={placeholder}"
        store = f"{member}[from.key] = {value};"
    elif option.type == "sizes":
        store = f"for (const std::int64_t size : {value}) {member}.push_back(size);"
    elif option.type == "paths":
        store = f"{member}.emplace_back({value});"
    else:
        store = f"{member} = {value};"
    text = option.doc
    if option.choice:
        *others, last = option.choice.words
        text += f": {', '.join(others)} or {last}"
    if option.example:
        text += f". Example: {option.example}"
    info = [option.name, placeholder, text, *([True] if repeats else [])]
    literals = ", ".join(json.dumps(each) for each in info)
    return f"Field{{{{{literals}}}, [](Options& to, const Setting& from) {{ {store} }}}},\n"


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


def _json_function(record: Record) -> str:
    entries = [f'{{"version", {record.version}}}'] if record.version else []
    for field in record.fields:
        value = f"record.{field.name}"
        if field.is_record or field.type in ("setting", "stats"):
            convert = f"json_of_{snake_case(field.type)}"
            value = (
                f"json_of_list({value}, {convert})" if field.container else f"{convert}({value})"
            )
        entries.append(f'{{"{field.name}", {value}}}')
    head = f"Json json_of_{snake_case(record.name)}(const {record.name}& record)"
    return f"{head} {{ return {{{', '.join(entries)}}}; }}\n"
