"""Reads the declarations in schema/, and says how each language spells their types."""

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

SCOPES = ("load", "model", "both", "schedule", "pipeline")


@dataclass(frozen=True)
class Method:
    """A builder's parameters, and the expression that it passes on to be spelled as text."""

    parameters: str
    value: str = "value"


@dataclass(frozen=True)
class OptionType:
    """The type of an option, or of a map's values.

    Attributes:
        parse: What reads a value from a `Setting`. Empty if text cannot set it.
        java, rust: None where the method is written by hand.
        python_note: Follows the description of a Python keyword.
        starts_empty: An option of this type has no default.
    """

    cpp: str
    parse: str
    placeholder: str
    python: str
    java: Method | None
    rust: Method | None
    python_note: str = ""
    starts_empty: bool = False


# fmt: off
OPTION_TYPES = {
    "bool": OptionType(
        "bool", "&Setting::flag", "BOOL", "bool", Method("boolean value"), Method("value: bool")),
    "int": OptionType(
        "int", "&Setting::small_count", "N", "int", Method("int value"), Method("value: usize")),
    "int64": OptionType(
        "std::int64_t", "&Setting::count", "N", "int",
        Method("long value"), Method("value: usize")),
    "size": OptionType(
        "std::size_t", "&Setting::count", "N", "int", Method("int value"), Method("value: usize")),
    "real": OptionType(
        "double", "&Setting::real", "NUMBER", "float",
        Method("double value"), Method("value: f64")),
    "string": OptionType(
        "std::string", "&Setting::text", "NAME", "str",
        Method("String value"), Method("value: &str")),
    "config": OptionType(
        "std::string", "&Setting::text", "VALUE", "object",
        Method("String value"), Method("value: &str")),
    "port": OptionType(
        "std::string", "&Setting::text", "OUTPUT", "str",
        Method("String output", "output"), Method("output: &str", "output")),
    "bytes": OptionType(
        "std::size_t", "&Setting::bytes", "SIZE", "int | str",
        Method("long bytes", "bytes"), Method("bytes: u64", "bytes"),
        'A number, or such as "2GiB".'),
    "duration": OptionType(
        "std::chrono::nanoseconds", "&Setting::duration", "TIME", "float | timedelta",
        Method("Duration time", 'TimeUnit.NANOSECONDS.convert(time) + "ns"'),
        Method("time: Duration", 'format_args!("{}ns", time.as_nanos())'),
        "Seconds, or a `timedelta`."),
    "path": OptionType(
        "std::filesystem::path", "&Setting::text", "FILE", "_Path",
        Method("Path path", "path"), Method("path: impl AsRef<Path>", "path.as_ref()"),
        starts_empty=True),
    "paths": OptionType(
        "std::vector<std::filesystem::path>", "&Setting::text", "FILE", "Sequence[_Path]",
        Method("Path path", "path"), Method("path: impl AsRef<Path>", "path.as_ref()"),
        starts_empty=True),
    "sizes": OptionType(
        "std::vector<std::int64_t>", "&Setting::sizes", "N,...", "Sequence[int]",
        Method("long... sizes", "join(sizes)"),
        Method("sizes: impl IntoIterator<Item = usize>", "list(sizes)"),
        starts_empty=True),
    "seed": OptionType(
        "std::optional<std::uint64_t>", "&Setting::large_count", "N", "int",
        Method("long seed", "Long.toUnsignedString(seed)"), Method("seed: u64", "seed"),
        starts_empty=True),
    "device": OptionType(
        "std::string", "&Setting::text", "DEVICE", "str | Sequence[str]",
        Method("String device", "device"), Method("device: Device", "device")),
    "axis": OptionType(
        "std::optional<int>", "&Setting::axis", "AXIS", "int | None",
        Method("int axis", "axis"),
        Method("axis: impl Into<Option<usize>>",
               'axis.into().map_or("none".to_owned(), |axis| axis.to_string())')),
    "range": OptionType(
        "DimensionRange", "&Setting::range", "MIN,[OPT,]MAX", "Sequence[int]",
        Method("long min, long opt, long max", "join(min, opt, max)"),
        Method("sizes: RangeInclusive<usize>, opt: usize",
               "list([*sizes.start(), opt, *sizes.end()])"),
        "(min, max), or (min, opt, max)."),
    "preprocessor": OptionType(
        "Preprocessor", "&Setting::preprocessor", "KIND", "Preprocessor",
        Method("Preprocessor value"), Method("value: Preprocessor"),
        "A `BitPlanes` or an `Image`."),
    "postprocessor": OptionType(
        "Postprocessor", "&Setting::postprocessor", "KIND", "Postprocessor",
        Method("Postprocessor value"), Method("value: Postprocessor"), "A `Boxes`."),
    "tensor": OptionType(
        "Tensor", "&Setting::tensor", "VALUE", "object", None, None, "Numbers or arrays."),
    "callback": OptionType(
        "std::function<bool(const LoadProgress&)>", "", "", "Progress", None, None,
        "It gets the step, and the bytes or engines done and in all. An exception cancels the "
        "load too, and is passed on.",
        starts_empty=True),
}
# fmt: on


@dataclass(frozen=True)
class FieldType:
    """The type of a report's field, or of a list's or a map's items."""

    cpp: str
    python: str
    java: str
    rust: str


FIELD_TYPES = {
    "string": FieldType("std::string", "str", "String", "String"),
    "bool": FieldType("bool", "bool", "boolean", "bool"),
    "int": FieldType("int", "int", "int", "usize"),
    "int64": FieldType("std::int64_t", "int", "long", "usize"),
    "uint64": FieldType("std::uint64_t", "int", "long", "u64"),
    "real": FieldType("double", "float", "double", "f64"),
    "setting": FieldType(
        "std::pair<std::string, std::string>",
        "tuple[str, str]",
        "Map.Entry<String, String>",
        "(String, String)",
    ),
    "stats": FieldType("Stats", "dict[str, Any]", "Stats", "Stats"),
}


@dataclass(frozen=True)
class Choice:
    name: str
    doc: str
    values: dict[str, str]
    only_for_calls: tuple[str, ...] = ()

    @property
    def words(self) -> list[str]:
        """The values that an option of a model may have."""
        return [word for word in self.values if word not in self.only_for_calls]

    @property
    def option_type(self) -> OptionType:
        words = ", ".join(f'"{word}"' for word in self.words)
        parse = f"[](const Setting& from) {{ return from.choice<{self.name}>({{{words}}}); }}"
        methods = Method(f"{self.name} value"), Method(f"value: {self.name}")
        note = " ".join(f'"{word}": {self.values[word]}.' for word in self.words)
        return OptionType(self.name, parse, "MODE", f"Literal[{words}]", *methods, note)


@dataclass(frozen=True)
class Option:
    """One entry of schema/options.toml, which explains the attributes."""

    name: str
    type: str
    scope: str
    doc: str
    forms: OptionType
    choice: Choice | None
    default: bool | int | float | str | None = None
    key: str = ""
    method: str = ""
    placeholder: str = ""
    example: str = ""

    def __post_init__(self) -> None:
        if self.scope not in SCOPES:
            raise ValueError(f"The scope of {self.name} must be one of {', '.join(SCOPES)}.")
        starts_empty = bool(self.key) or self.forms.starts_empty
        if starts_empty != (self.default is None):
            raise ValueError(f"{self.name} {'takes no' if starts_empty else 'needs a'} default.")
        if self.choice and not self.key and self.default not in self.choice.words:
            raise ValueError(f"The default of {self.name} is not a value of {self.type}.")


@dataclass(frozen=True)
class Field:
    """`container` is "list", "map" or empty, and `type` is then that of the items."""

    name: str
    container: str
    type: str
    doc: str
    start: float = 0

    @property
    def is_record(self) -> bool:
        return self.type not in FIELD_TYPES

    @property
    def forms(self) -> FieldType:
        return FIELD_TYPES.get(self.type) or FieldType(*[self.type] * 4)


@dataclass(frozen=True)
class Record:
    name: str
    doc: str
    fields: list[Field]
    version: int = 0


@dataclass(frozen=True)
class Schema:
    options: list[Option]
    choices: list[Choice]
    stats: dict[str, str]
    records: list[Record]


def read_schema(folder: Path) -> Schema:
    options = tomllib.loads((folder / "options.toml").read_text())
    report = tomllib.loads((folder / "report.toml").read_text())
    choices = {name: Choice(name, **entry) for name, entry in options["choices"].items()}
    records: list[Record] = []
    for name, entry in report["records"].items():
        known = [*FIELD_TYPES, *(record.name for record in records)]
        fields = [_field(known, key, *parts) for key, parts in entry.pop("fields").items()]
        records.append(Record(name, fields=fields, **entry))
    return Schema(
        [_option(name, entry, choices) for name, entry in options["options"].items()],
        list(choices.values()),
        report["stats"],
        records,
    )


def _option(name: str, entry: dict[str, Any], choices: dict[str, Choice]) -> Option:
    types = OPTION_TYPES | {choice.name: choice.option_type for choice in choices.values()}
    if entry.get("type") not in types:
        raise ValueError(f"The type of {name} must be one of {', '.join(types)}.")
    return Option(name, forms=types[entry["type"]], choice=choices.get(entry["type"]), **entry)


def _field(known: list[str], name: str, declared: str, doc: str, start: float = 0) -> Field:
    container, _, item = declared.rpartition(" of ")
    if container not in ("", "list", "map") or item not in known:
        raise ValueError(f"The type of {name} must be, or hold, one of {', '.join(known)}.")
    if container == "map" and item not in ("string", "bool", "int", "int64", "uint64", "real"):
        raise ValueError(f"The map {name} can hold only strings, numbers or booleans.")
    return Field(name, container, item, doc, start)


def wrap(text: str, prefix: str, later_prefix: str | None = None) -> str:
    """Lines of at most 100 columns, each of which ends in a newline."""
    later = prefix if later_prefix is None else later_prefix
    return textwrap.fill(text, 100, initial_indent=prefix, subsequent_indent=later) + "\n"


def snake_case(name: str) -> str:
    return "".join(f"_{c.lower()}" if c.isupper() else c for c in name).lstrip("_")
