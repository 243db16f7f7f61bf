//! Chooses libortlane: the one in `ORTLANE_LIB_DIR`, else the one that pkg-config knows, else one
//! built from the repository.

mod source;

use std::env;
use std::path::{Path, PathBuf};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The crates and the library share a version, and the library's name has its first two parts.
const VERSION: &str =
    concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));

fn main() {
    if let Err(error) = link() {
        println!("cargo::error={error}");
    }
}

fn link() -> Result<()> {
    println!("cargo::rerun-if-env-changed=ORTLANE_LIB_DIR");
    println!("cargo::rustc-check-cfg=cfg(shared_library)");
    match env::var("CARGO_CFG_TARGET_OS")?.as_str() {
        "linux" => link_on_linux(),
        "windows" => link_on_windows(),
        _ => Err("ortlane runs on Linux and Windows only.".into()),
    }
}

fn link_on_windows() -> Result<()> {
    let folder = env::var("ORTLANE_LIB_DIR").ok().filter(|folder| Path::new(folder).is_absolute());
    let folder = folder.ok_or(
        "On Windows, install ortlane with CMake, and set ORTLANE_LIB_DIR to the absolute path of \
         the folder that holds ortlane.lib.",
    )?;
    // CMake installs a DLL with the programs.
    use_shared(&Path::new(&folder).with_file_name("bin"), "ortlane.dll")
}

fn link_on_linux() -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("Cargo has not set OUT_DIR.")?);
    let soname = format!("libortlane.so.{VERSION}");

    if let Some(folder) = env::var_os("ORTLANE_LIB_DIR").filter(|folder| !folder.is_empty()) {
        let folder = Path::new(&folder);
        // A relative path would start from this crate's folder, not from the caller's.
        if !folder.is_absolute() || !folder.join(&soname).exists() {
            return Err(format!(
                "ORTLANE_LIB_DIR must be the absolute path of a folder that holds {soname}, not \
                 {folder:?}. Correct it, or unset it to build the library."
            )
            .into());
        }
        return use_shared(folder, &soname);
    }
    if let Some(folder) = installed_folders().iter().find(|folder| folder.join(&soname).exists()) {
        return use_shared(folder, &soname);
    }
    source::build_and_link(&out)
}

fn installed_folders() -> Vec<PathBuf> {
    let found = pkg_config::Config::new().cargo_metadata(false).probe("ortlane");
    found.map(|library| library.link_paths).unwrap_or_default()
}

/// src/shared.rs opens the library when the program runs.
fn use_shared(folder: &Path, file: &str) -> Result<()> {
    let folder = folder.to_str().ok_or(format!("The library's folder {folder:?} is not UTF-8."))?;
    println!("cargo::rustc-cfg=shared_library");
    println!("cargo::rustc-env=ORTLANE_SYS_FILE={file}");
    println!("cargo::rustc-env=ORTLANE_SYS_FOLDER={folder}");
    Ok(())
}
