//! Has the C++ compiler check each declaration of this crate against the C header.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use syn::{
    Expr, Fields, FnArg, ForeignItem, GenericArgument, Item, PathArguments, ReturnType, Type,
};

const DECLARATIONS: &str = include_str!("../src/lib.rs");
const HEADER: &str = include_str!("../../../../include/ortlane/ortlane.h");

const PRELUDE: &str = "
#include <type_traits>
using c_char = char; using c_void = void; using f32 = float; using usize = size_t;
using i32 = int32_t; using i64 = int64_t; using u16 = uint16_t; using u32 = uint32_t;
using u64 = uint64_t; using f64 = double;
template <class T> using Option = T*;
#define SAME(...) static_assert(std::is_same_v<__VA_ARGS__>)
";

/// The same type in C++.
fn spell(rust: &Type) -> String {
    match rust {
        Type::Ptr(pointer) if pointer.mutability.is_some() => format!("{}*", spell(&pointer.elem)),
        Type::Ptr(pointer) => format!("{} const*", spell(&pointer.elem)),
        Type::BareFn(function) => {
            spell_function(function.inputs.iter().map(|input| &input.ty), &function.output)
        }
        Type::Path(named) => {
            let name = &named.path.segments[0];
            let PathArguments::AngleBracketed(generic) = &name.arguments else {
                return name.ident.to_string();
            };
            let GenericArgument::Type(inner) = &generic.args[0] else { panic!("not a type") };
            format!("{}<{}>", name.ident, spell(inner))
        }
        _ => panic!("C has no such type"),
    }
}

fn spell_function<'a>(inputs: impl Iterator<Item = &'a Type>, output: &ReturnType) -> String {
    let output = match output {
        ReturnType::Default => "void".to_owned(),
        ReturnType::Type(_, output) => spell(output),
    };
    format!("{output}({})", inputs.map(spell).collect::<Vec<_>>().join(", "))
}

fn spell_number(number: &Expr) -> String {
    match number {
        Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(digits), .. }) => digits.to_string(),
        Expr::Unary(negative) => format!("-{}", spell_number(&negative.expr)),
        _ => panic!("not a plain number"),
    }
}

fn struct_assertions(item: &syn::ItemStruct) -> String {
    let Fields::Named(fields) = &item.fields else { return String::new() };
    assert!(item.attrs.iter().any(|attribute| attribute.path().is_ident("repr")));
    let name = &item.ident;
    let (mut members, mut checks, mut labels) = (String::new(), String::new(), Vec::new());
    for field in &fields.named {
        let label = field.ident.as_ref().unwrap().to_string().replace("r#", "");
        members += &format!("{} {label};", spell(&field.ty));
        checks += &format!(
            "SAME(decltype({name}::{label}), decltype(rust_{name}::{label}));
             static_assert(offsetof({name}, {label}) == offsetof(rust_{name}, {label}));\n"
        );
        labels.push(label);
    }
    // Unpacking counts the fields, which finds a missing one even where it fits in the padding.
    let labels = labels.join(", ");
    format!(
        "struct rust_{name} {{ {members} }};\n{checks}
         void unpack({name} whole) {{ auto [{labels}] = whole; }}\n"
    )
}

fn function_assertion(item: &ForeignItem) -> String {
    let ForeignItem::Fn(function) = item else { panic!("not a function") };
    let inputs = function.sig.inputs.iter().map(|input| match input {
        FnArg::Typed(input) => &*input.ty,
        FnArg::Receiver(_) => panic!("C has no methods"),
    });
    let signature = spell_function(inputs, &function.sig.output);
    format!("SAME(decltype({}), {signature});\n", function.sig.ident)
}

fn assertions(item: &Item) -> String {
    match item {
        Item::Const(item) => {
            format!("static_assert({} == {});\n", item.ident, spell_number(&item.expr))
        }
        Item::Type(item) => format!("SAME({}, {});\n", item.ident, spell(&item.ty)),
        Item::Struct(item) => struct_assertions(item),
        Item::ForeignMod(block) => block.items.iter().map(function_assertion).collect(),
        _ => String::new(),
    }
}

/// What the compiler has against these declarations, if anything.
fn objections(declarations: &str) -> Option<String> {
    let checks: String =
        syn::parse_file(declarations).unwrap().items.iter().map(assertions).collect();
    let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or_else(|| "c++".into()))
        .args(["-std=c++20", "-fsyntax-only", "-xc++", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("a C++ compiler");
    write!(compiler.stdin.take().unwrap(), "{HEADER}{PRELUDE}{checks}").unwrap();
    let result = compiler.wait_with_output().unwrap();
    (!result.status.success()).then(|| String::from_utf8_lossy(&result.stderr).into_owned())
}

fn names(text: &str) -> BTreeSet<&str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|word| word.starts_with("ortlane_") || word.starts_with("ORTLANE_"))
        .collect()
}

#[test]
fn every_declaration_agrees_with_the_header() {
    if let Some(objections) = objections(DECLARATIONS) {
        panic!("{objections}");
    }
}

#[test]
fn a_wrong_declaration_is_noticed() {
    for (right, wrong) in [
        ("ORTLANE_TIMEOUT: ortlane_code = 7", "ORTLANE_TIMEOUT: ortlane_code = 8"),
        ("flags: u32", "flags: u64"),
        ("pub timeout_ns: i64", "pub timeout_ns: u64"),
        ("pub has_timeout: bool,", ""),
    ] {
        assert!(objections(&DECLARATIONS.replace(right, wrong)).is_some(), "{right}");
    }
}

#[test]
fn everything_in_the_header_is_declared() {
    let code: String = HEADER.split("/*").map(|part| part.rsplit("*/").next().unwrap()).collect();
    let (wanted, declared) = (names(&code), names(DECLARATIONS));
    let missing: Vec<_> = wanted.difference(&declared).copied().collect();
    assert_eq!(missing, ["ORTLANE_ORTLANE_H"], "only the include guard may be left out");
}
