//! Builds the library from the repository, and links it statically so that a program stands alone.

use std::path::Path;
use std::process::Command;
use std::{env, io};

use crate::Result;

pub fn build_and_link(out: &Path) -> Result<()> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    if !repository.join("include/ortlane/ortlane.h").exists() {
        return Err("This copy of ortlane-sys has no repository around it to build. Install the \
                    library, and set ORTLANE_LIB_DIR to its folder."
            .into());
    }
    for part in ["CMakeLists.txt", "cmake", "include", "src"] {
        println!("cargo::rerun-if-changed={}", repository.join(part).display());
    }

    let tools = out.join("tools");
    install_tools(&repository, &tools)?;
    let tool = |name: &str| tools.join("bin").join(name);
    let build = out.join("build");
    run(Command::new(tool("cmake"))
        .args(["-G", "Ninja", "-DORTLANE_BUILD_CLI=OFF"])
        .arg(format!("-DCMAKE_MAKE_PROGRAM={}", tool("ninja").display()))
        .arg(format!("-DPython_EXECUTABLE={}", tool("python").display()))
        // `cargo run` then finds the program that tuning starts, which `ortlane_internal` builds.
        .arg(format!("-DORTLANE_WORKER_DIR={}", build.join("bin").display()))
        .arg("-S")
        .arg(&repository)
        .arg("-B")
        .arg(&build))?;
    run(Command::new(tool("ninja"))
        .args(["ortlane_internal", "-j", &env::var("NUM_JOBS")?, "-C"])
        .arg(&build))?;

    println!("cargo::rustc-link-search=native={}", build.join("src").display());
    println!("cargo::rustc-link-lib=static=ortlane_internal");
    println!("cargo::rustc-link-lib=dylib=stdc++");
    Ok(())
}

/// They go into an environment of their own, so that a compiler and Python are all that is needed.
fn install_tools(repository: &Path, tools: &Path) -> Result<()> {
    let python = tools.join("bin/python");
    if !tools.join("bin/pip").exists() {
        let system_python = env::var_os("PYTHON").unwrap_or_else(|| "python3".into());
        run(Command::new(system_python).args(["-m", "venv"]).arg(tools))?;
    }
    run(Command::new(python)
        .args(["-m", "pip", "install", "--disable-pip-version-check"])
        .args(["cmake", "ninja", "py-rattler", "--constraint"])
        .arg(repository.join("requirements-build.txt")))
}

fn run(command: &mut Command) -> Result<()> {
    // Cargo reads instructions from this script's standard output.
    let cause = match command.stdout(io::stderr()).status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(format!(
        "Building libortlane needs a C++20 compiler, Python 3.10 or newer with venv, and the \
         network; or set ORTLANE_LIB_DIR to a folder that holds it. This step failed ({cause}), \
         and -vv shows its output: {command:?}"
    )
    .into())
}
