//! A crate outside the checkout depends on this one, runs minilm and matches plain ONNX Runtime.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const MAIN: &str = r#"
mod manifest;

fn main() {
    let failure = ortlane::Model::load("absent.onnx").err().unwrap();
    if failure.code() == ortlane::ErrorCode::Unavailable {
        println!("Unavailable: {failure}");
        std::process::exit(1);
    }
    let manifest = std::path::PathBuf::from(std::env::var_os("MANIFEST").unwrap());
    println!("{} cases agree", manifest::check(&manifest, &ortlane::Options::new()));
}

#[test]
fn the_same_as_a_test() {
    main();
}
"#;

struct Outside {
    folder: PathBuf,
    target: PathBuf,
}

impl Outside {
    fn new(name: &str, dependency: &str) -> Self {
        let folder = env::temp_dir().join(format!("ortlane-{name}-{}", std::process::id()));
        let package = format!(
            "[package]\nname = \"app\"\nedition = \"2021\"\n\
             [dependencies]\nortlane = {{ {dependency} }}\n"
        );
        fs::create_dir_all(folder.join("src")).unwrap();
        for (file, text) in [
            ("Cargo.toml", &*package),
            ("src/main.rs", MAIN),
            ("src/manifest.rs", include_str!("manifest.rs")),
        ] {
            fs::write(folder.join(file), text).unwrap();
        }
        Self { folder, target: Path::new(env!("CARGO_TARGET_TMPDIR")).join(name) }
    }

    /// A command that has not been told where the library is.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.folder)
            .env_remove("LD_LIBRARY_PATH")
            .env_remove("ORTLANE_LIB_DIR");
        command.env("MANIFEST", setting("ORTLANE_MODELS").join("minilm.txt"));
        command
    }

    fn cargo(&self, action: &str) -> Command {
        let mut cargo = self.command(env!("CARGO"));
        cargo.arg(action).env("CARGO_TARGET_DIR", &self.target);
        cargo
    }

    /// Copies the program, and nothing else, out of the target folder.
    fn deploy(&self) -> Command {
        fs::copy(self.target.join("debug/app"), self.folder.join("app")).unwrap();
        self.command(self.folder.join("app"))
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.folder).ok();
    }
}

fn setting(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("`make test-rust` sets {name}")).into()
}

#[track_caller]
fn expect(command: &mut Command, success: bool, words: &str) {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() == success && text.contains(words), "{command:?}\n{text}");
}

const AGREE: &str = "2 cases agree";
const LIBRARY: &str = "libortlane.so.0.2";

#[test]
fn a_path_dependency_runs_outside_cargo_and_can_be_deployed_with_its_library() {
    let app = Outside::new("path", &format!("path = {:?}", env!("CARGO_MANIFEST_DIR")));
    let built = setting("ORTLANE_LIB_DIR");
    expect(
        app.cargo("run").env("ORTLANE_LIB_DIR", &app.folder),
        false,
        "a folder that holds libortlane",
    );
    let installed = app.folder.join("installed");
    fs::create_dir(&installed).unwrap();
    fs::copy(built.join(LIBRARY), installed.join(LIBRARY)).unwrap();
    expect(app.cargo("run").env("ORTLANE_LIB_DIR", &installed), true, AGREE);
    expect(&mut app.command(app.target.join("debug/app")), true, AGREE);
    expect(&mut app.deploy(), true, AGREE);

    // As on another machine, which lacks the build's folder.
    let moved = app.folder.join("moved");
    fs::rename(&installed, &moved).unwrap();
    expect(&mut app.deploy(), false, &format!("Unavailable: {LIBRARY} was not loaded"));
    expect(&mut app.deploy(), false, installed.to_str().unwrap());
    expect(app.deploy().env("LD_LIBRARY_PATH", &moved), true, AGREE);
    fs::rename(moved.join(LIBRARY), app.folder.join(LIBRARY)).unwrap();
    expect(app.deploy().current_dir(&moved), true, AGREE);

    if Command::new("pkg-config").arg("--version").output().is_err() {
        return eprintln!("Skipped finding the library through pkg-config, which is missing.");
    }
    // The file names the library's folder as its own parent.
    let packages = app.folder.join("pkgconfig");
    fs::create_dir(&packages).unwrap();
    fs::copy(setting("ORTLANE_BUILD").join("src/ortlane.pc"), packages.join("ortlane.pc")).unwrap();
    let mut test = app.cargo("test");
    // With no Python, a build from source cannot hide a failure to find the library.
    test.env("PKG_CONFIG_PATH", packages).env("PYTHON", "false");
    expect(&mut test, true, "1 passed");
}

#[test]
#[ignore = "it takes minutes: run `make test-rust-source`"]
fn a_git_dependency_builds_the_library_into_a_program_that_stands_alone() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).unwrap();
    let app = Outside::new("git", &format!("git = \"file://{}\"", repository.display()));
    expect(app.cargo("run").env("ORTLANE_NO_PKG_CONFIG", "1"), true, AGREE);
    expect(&mut app.deploy(), true, AGREE);
}
