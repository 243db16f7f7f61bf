//! Writes the declarations of ortlane-sys from the C header. With `--check` it writes nothing, and
//! fails if they are stale. `make generate-rust` runs it with a libclang.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const BANNER: &str =
    "// Generated from include/ortlane/ortlane.h by `make generate-rust`. Do not edit.\n\n";

/// The first constant and the type of each enumeration that follows no typedef.
const UNNAMED_ENUMS: [(&str, &str); 3] = [
    ("ORTLANE_CPU", "int32_t"),
    ("ORTLANE_ALL_ROWS", "int64_t"),
    ("ORTLANE_TRIM_PLANS", "uint32_t"),
];

fn main() -> Result<()> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let header = fs::read_to_string(workspace.join("../../include/ortlane/ortlane.h"))?;
    let bindings = bindgen::builder()
        .header_contents("ortlane.h", &with_typed_constants(&header)?)
        .clang_arg(format!("-isystem{}", compiler_headers()?))
        .detect_include_paths(false)
        .allowlist_item("(ortlane|ORTLANE)_.*")
        .rust_target(env!("CARGO_PKG_RUST_VERSION").parse()?)
        .rust_edition(bindgen::RustEdition::Edition2024)
        .default_macro_constant_type(bindgen::MacroTypeVariation::Signed)
        .use_core()
        .derive_default(true)
        .layout_tests(false)
        .merge_extern_blocks(true)
        .disable_header_comment()
        .rustfmt_configuration_file(Some(workspace.join("rustfmt.toml")))
        .generate()?;

    // The field `type` was released as a raw identifier, where bindgen adds an underscore.
    let text = format!("{BANNER}{bindings}").replace("pub type_:", "pub r#type:");
    // The macro declares the functions of a static library, or finds those of a shared one.
    let text = text.replace("unsafe extern \"C\" {", "crate::library::functions! {");
    let file = workspace.join("ortlane-sys/src/bindings.rs");
    if !env::args().any(|word| word == "--check") {
        fs::write(file, text)?;
    } else if fs::read_to_string(file)? != text {
        return Err("ortlane-sys does not match the C header. Run `make generate-rust`.".into());
    }
    Ok(())
}

/// A C99 enumeration cannot name its type, so the header puts a typedef before each. bindgen would
/// make the constants `c_uint`. This turns each enumeration into constants of its typedef's type.
fn with_typed_constants(header: &str) -> Result<String> {
    let mut parts = header.split("\nenum {");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (constants, rest) = part.split_once("};").ok_or("An enumeration has no end.")?;
        let first = constants.split_whitespace().next().unwrap_or_default();
        let typedef = text.lines().last().and_then(|line| line.strip_prefix("typedef int32_t "));
        let unnamed = UNNAMED_ENUMS.iter().find(|entry| entry.0 == first).map(|entry| entry.1);
        let Some(name) = unnamed.or(typedef) else {
            return Err(format!("Put a typedef before {first}, or add it to UNNAMED_ENUMS.").into());
        };
        text += &format!("\nstatic const {} {constants};{rest}", name.trim_end_matches(';'));
    }
    Ok(text)
}

/// PyPI's libclang comes without the compiler's own headers, such as stddef.h.
fn compiler_headers() -> Result<String> {
    let folder = Command::new("cc").arg("-print-file-name=include").output()?.stdout;
    Ok(String::from_utf8(folder)?.trim_end().to_owned())
}
