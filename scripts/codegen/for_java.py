"""The methods of `Options.Builder` and `Stats`, and the report's records."""

import re

from schema import Choice, Field, Option, Record, Schema, wrap

PACKAGE = "bindings/java/src/main/java/ortlane"

_BOXES = {"boolean": "Boolean", "int": "Integer", "long": "Long", "double": "Double"}


def generate(schema: Schema) -> dict[str, str]:
    *parts, report = schema.records
    # A choice that calls have too is a top-level enum, which is numbered as in the C API.
    nested = [choice for choice in schema.choices if not choice.only_for_calls]
    return {
        f"{PACKAGE}/Options.java#choices": "\n".join(map(_enum, nested)),
        f"{PACKAGE}/Options.java#options": "\n".join(filter(None, map(_method, schema.options))),
        f"{PACKAGE}/Stats.java#stats": "\n".join(
            _getter("long", name, doc, f'items.get("{name}")') for name, doc in schema.stats.items()
        ),
        f"{PACKAGE}/Report.java#fields": "\n".join(
            _getter(_type(field), field.name, field.doc, _value(field, "Json.parse(json)"))
            for field in report.fields
        ),
        **{f"{PACKAGE}/{record.name}.java": _record(record) for record in parts},
    }


def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda letter: letter[1].upper(), name)


def _html(doc: str) -> str:
    escaped = doc.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"`(.*?)`", r"<code>\1</code>", escaped)


def _javadoc(doc: str, indent: str) -> str:
    line = f"{indent}/** {_html(doc)}. */\n"
    if len(line) <= 101:
        return line
    return f"{indent}/**\n{wrap(f'{_html(doc)}.', f'{indent} * ')}{indent} */\n"


def _enum(choice: Choice) -> str:
    values = ",\n".join(
        f"{_javadoc(doc, '    ')}    {word.upper()}" for word, doc in choice.values.items()
    )
    return f"{_javadoc(choice.doc, '  ')}  public enum {choice.name} {{\n{values}\n  }}\n"


def _method(option: Option) -> str:
    if (method := option.forms.java) is None:
        return ""
    parameters, call = method.parameters, f'set("{option.name}", {method.value})'
    if option.key:
        parameters = f"String {option.key}, {parameters}"
        call = f'put("{option.name}", {option.key}, {method.value})'
    declared = [parameter.split() for parameter in parameters.split(", ")]
    objects = [name for java, name in declared if java not in _BOXES]
    checks = "".join(f'      notNull({name}, "{name}");\n' for name in objects)
    return f"""{_javadoc(option.doc, "    ")}\
    public Builder {_camel_case(option.method or option.name)}({parameters}) {{
{checks}      return {call};
    }}
"""


def _getter(java: str, name: str, doc: str, value: str) -> str:
    return f"""{_javadoc(doc, "  ")}\
  public {java} {_camel_case(name)}() {{
    return {value};
  }}
"""


def _type(field: Field) -> str:
    item = field.forms.java
    boxed = _BOXES.get(item, item)
    return {"": item, "list": f"List<{boxed}>", "map": f"Map<String, {boxed}>"}[field.container]


def _value(field: Field, parent: str) -> str:
    parsed = f'{parent}.get("{field.name}")'
    has_class = field.is_record or field.type == "stats"
    java = field.forms.java
    method = "asSetting" if field.type == "setting" else f"as{java.capitalize()}"
    if field.container:
        read = f"{java}::from" if has_class else f"Json::{method}"
        return f"{parsed}.as{field.container.capitalize()}({read})"
    return f"{java}.from({parsed})" if has_class else f"{parsed}.{method}()"


def _record(record: Record) -> str:
    components = ",\n".join(f"    {_type(each)} {_camel_case(each.name)}" for each in record.fields)
    used = [name for name in ("List", "Map") if re.search(rf"\b{name}\b", components)]
    imports = "".join(f"import java.util.{name};\n" for name in used) + ("\n" if used else "")
    docs = "".join(
        wrap(f"@param {_camel_case(each.name)} {_html(each.doc)}", " * ", " *     ")
        for each in record.fields
    )
    values = ",\n".join(f"        {_value(each, 'json')}" for each in record.fields)
    return f"""\
package ortlane;

{imports}/**
 * {_html(record.doc)}.
 *
{docs} */
public record {record.name}(
{components}) {{
  static {record.name} from(Json json) {{
    return new {record.name}(
{values});
  }}
}}
"""
