//! The log reaches a callback, or the `log` crate.

use std::path::Path;
use std::sync::{Mutex, mpsc};

use ortlane::{LogLevel, Model};

static LOGGED: Mutex<Vec<(log::Level, String, String)>> = Mutex::new(Vec::new());

struct Keeper;

impl log::Log for Keeper {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let entry = (record.level(), record.target().to_owned(), record.args().to_string());
        LOGGED.lock().unwrap().push(entry);
    }

    fn flush(&self) {}
}

fn load() {
    let build = std::env::var_os("ORTLANE_BUILD").expect("ORTLANE_BUILD, which `make` sets");
    Model::load(Path::new(&build).join("test-models/affine.onnx")).unwrap();
}

#[test]
fn messages_go_where_they_were_last_sent() {
    let (send, heard) = mpsc::channel();
    ortlane::set_log_callback(LogLevel::Info, move |record| {
        send.send(format!("{}: {}", record.source, record.message)).unwrap();
        panic!("which the load survives");
    })
    .unwrap();
    load();
    ortlane::clear_log_callback();
    // This ends only if the callback has been dropped.
    let heard: Vec<_> = heard.iter().collect();
    assert!(heard.iter().any(|line| line.starts_with("ortlane: The model")), "{heard:?}");

    log::set_logger(&Keeper).unwrap();
    log::set_max_level(log::LevelFilter::Info);
    ortlane::forward_to_log().unwrap();
    load();
    let logged = LOGGED.lock().unwrap();
    assert!(logged.iter().any(|(level, target, message)| {
        *level <= log::Level::Info && target == "ortlane" && message.contains("affine.onnx")
    }));
}
