"""The declarations of the C and C++ headers, as libclang reads them, and the library's symbols."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from clang import cindex
from clang.cindex import AccessSpecifier, CursorKind

RECORDS = {CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL, CursorKind.CLASS_TEMPLATE}
FUNCTIONS = {
    CursorKind.FUNCTION_DECL,
    CursorKind.FUNCTION_TEMPLATE,
    CursorKind.CXX_METHOD,
    CursorKind.CONSTRUCTOR,
    CursorKind.CONVERSION_FUNCTION,
}


def build_folder():
    return Path(os.environ["ORTLANE_CLI"]).resolve().parents[1]


def c_header(root):
    for cursor in parse(root, ["ortlane.h"], ["-xc", "-std=c99"]):
        if cursor.kind == CursorKind.MACRO_DEFINITION:
            # The version rises with each release, so only a macro's name is kept.
            yield f"#define {cursor.spelling}"
        elif cursor.kind == CursorKind.STRUCT_DECL:
            for field in cursor.type.get_fields():
                offset = field.get_field_offsetof() // 8
                yield f"{cursor.spelling}.{field.spelling}: {field.type.spelling} at byte {offset}"
        else:
            yield from declarations(cursor, "")


def cpp_headers(root):
    headers = sorted(path.name for path in (root / "include/ortlane").glob("*.h*"))
    headers.remove("ortlane.h")
    for cursor in parse(root, headers, ["-xc++", "-std=c++20", *runtime_includes()]):
        if cursor.kind == CursorKind.NAMESPACE:
            yield from declarations(cursor, "")


def exported_symbols(_root):
    """Those that the headers' lists promise. A C++ function's parameters are in that list."""
    lists = "".join(Path(__file__).with_name(name).read_text() for name in ("c.txt", "cpp.txt"))
    promised = set(re.findall(r"(?m)^(.*?): ", lists))
    library = build_folder() / "lib/libortlane.so"
    table = subprocess.check_output(["nm", "-D", "--defined-only", "-C", library], text=True)
    for name in re.findall(r"(?m)^\w+ T ([^(\n]+)", table):
        if (plain := name.replace("[abi:cxx11]", "")) in promised or "::" not in plain:
            yield plain


def runtime_includes():
    """The folders of other projects' headers that the build has found, for ONNX Runtime's."""
    commands = json.loads((build_folder() / "compile_commands.json").read_text())
    words = shlex.split(next(each["command"] for each in commands if "runtime" in each["file"]))
    return [f"-isystem{words[at + 1]}" for at, word in enumerate(words) if word == "-isystem"]


def parse(root, headers, flags):
    """Yields the top-level declarations that are in these headers."""
    # PyPI's libclang comes without the compiler's own headers, such as stddef.h.
    builtin = subprocess.check_output(["cc", "-print-file-name=include"], text=True).strip()
    unit = cindex.Index.create().parse(
        "all.h",
        [*flags, f"-I{root}/include", f"-isystem{builtin}"],
        [("all.h", "".join(f"#include <ortlane/{header}>\n" for header in headers))],
        cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD,
    )
    paths = {f"{root}/include/ortlane/{header}" for header in headers}
    errors = [each for each in unit.diagnostics if each.severity >= each.Error]
    assert not [each for each in errors if each.severity == each.Fatal or is_in(each, paths)], (
        errors
    )
    yield from (cursor for cursor in unit.cursor.get_children() if is_in(cursor, paths))


def is_in(item, paths):
    return item.location.file is not None and item.location.file.name in paths


def declarations(cursor, scope):
    hidden = (AccessSpecifier.PRIVATE, AccessSpecifier.PROTECTED)
    if cursor.access_specifier in hidden or cursor.spelling == "detail":
        return
    name, kind = scope + cursor.spelling, cursor.kind
    if kind == CursorKind.NAMESPACE or (kind in RECORDS and cursor.is_definition()):
        if kind in RECORDS:
            yield name
        for child in cursor.get_children():
            yield from declarations(child, f"{name}::")
    elif kind == CursorKind.ENUM_DECL:
        prefix = f"{name}::" if cursor.is_scoped_enum() else scope
        for value in cursor.get_children():
            if value.kind == CursorKind.ENUM_CONSTANT_DECL:
                yield f"{prefix}{value.spelling} = {value.enum_value}"
    elif kind in FUNCTIONS and is_for_users(cursor):
        yield f"{name}: {cursor.type.spelling}{defaults(cursor)}"
    elif kind in (CursorKind.FIELD_DECL, CursorKind.VAR_DECL):
        yield f"{name}: {cursor.type.spelling}"
    elif kind in (CursorKind.TYPEDEF_DECL, CursorKind.TYPE_ALIAS_DECL):
        yield f"{name} = {cursor.underlying_typedef_type.spelling}"
    elif kind == CursorKind.CXX_BASE_SPECIFIER:
        yield f"{scope[:-2]} is a {cursor.type.spelling}"


def is_for_users(function):
    """Not deleted, not the later body of a method, and with no type that only the library has."""
    is_body = function.semantic_parent != function.lexical_parent
    is_internal = re.search(r"detail::|shared_ptr<[A-Z]", function.type.spelling)
    return not (function.is_deleted_method() or is_body or is_internal)


def defaults(function):
    parameters = [each for each in function.get_children() if each.kind == CursorKind.PARM_DECL]
    count = sum(any(token.spelling == "=" for token in each.get_tokens()) for each in parameters)
    return f", {count} optional" if count else ""
