"""The methods of `Options`, its enums, and the report's structs."""

from schema import Choice, Field, Method, Option, Record, Schema, wrap

SOURCES = "bindings/rust/ortlane/src"

# Released with another type than the other options of its kind have.
_METHODS = {"builder_level": Method("value: u8")}

_OPTIONS_HEAD = """\
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use crate::choices::*;
use crate::device::Device;
use crate::options::Options;

impl Options {
"""
_RECORDS_HEAD = """\
use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::json::FromJson;
use crate::report::Stats;
"""


def generate(schema: Schema) -> dict[str, str]:
    methods = "\n".join(filter(None, map(_method, schema.options)))
    structs = [_struct(record, _has_floats(record, schema)) for record in schema.records]
    return {
        f"{SOURCES}/choices.rs#choices": "\n".join(map(_enum, schema.choices)),
        f"{SOURCES}/option_methods.rs": f"{_OPTIONS_HEAD}{methods}}}\n",
        f"{SOURCES}/report.rs#stats": "".join(
            f"{_doc(doc, 1)}    {name},\n" for name, doc in schema.stats.items()
        ),
        f"{SOURCES}/records.rs": "\n".join([_RECORDS_HEAD, *structs]),
    }


def _doc(text: str, depth: int) -> str:
    return wrap(f"{text}.", "    " * depth + "/// ")


def _enum(choice: Choice) -> str:
    values = "".join(
        f'{_doc(doc, 2)}        {word.title().replace("_", "")} = "{word}",\n'
        for word, doc in choice.values.items()
    )
    return f"choice! {{\n{_doc(choice.doc, 1)}    {choice.name} {{\n{values}    }}\n}}\n"


def _method(option: Option) -> str:
    if (method := _METHODS.get(option.name, option.forms.rust)) is None:
        return ""
    name, parameters = f'"{option.name}"', method.parameters
    if option.key:
        parameters = f"{option.key}: &str, {parameters}"
        call = f"self.entry({name}, {option.key}, {method.value})"
    elif option.type == "sizes":
        call = f"sizes.into_iter().fold(self, |options, size| options.field({name}, size))"
    elif option.type in ("path", "paths"):
        call = f"self.set({name}, {method.value})"  # A path need not be UTF-8.
    else:
        call = f"self.field({name}, {method.value})"
    return f"""{_doc(option.doc, 1)}\
    pub fn {option.method or option.name}(self, {parameters}) -> Self {{
        {call}
    }}
"""


def _type(field: Field) -> str:
    item = field.forms.rust
    return {"": item, "list": f"Vec<{item}>", "map": f"BTreeMap<String, {item}>"}[field.container]


def _has_floats(record: Record, schema: Schema) -> bool:
    types = {field.type for field in record.fields}
    inner = (other for other in schema.records if other.name in types)
    return bool(types & {"real", "stats"}) or any(_has_floats(other, schema) for other in inner)


def _struct(record: Record, has_floats: bool) -> str:
    members = "".join(
        f"{_doc(each.doc, 1)}    pub {each.name}: {_type(each)},\n" for each in record.fields
    )
    values = "".join(
        f'            {each.name}: FromJson::from_json(&json["{each.name}"])?,\n'
        for each in record.fields
    )
    if record.name == "Report":
        members += "    pub(crate) text: String,\n    pub(crate) json: String,\n"
        values += "            text: String::new(),\n            json: String::new(),\n"
    return f"""{_doc(record.doc, 0)}\
#[derive(Clone, Debug, PartialEq{"" if has_floats else ", Eq"})]
#[non_exhaustive]
pub struct {record.name} {{
{members}}}

impl FromJson for {record.name} {{
    fn from_json(json: &Json) -> Option<Self> {{
        Some(Self {{
{values}        }})
    }}
}}
"""
