//! A process exits with 0, whatever it leaves in statics or in the queue.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, mpsc};
use std::task::{Context, Waker};
use std::time::Duration;
use std::{env, thread};

use ortlane::{Model, Options, Outputs, Pending, Tensor, inputs};

const REPEATS: usize = 100;
const AT_ONCE: usize = 4;
const LOAD_WENT_ON: &str = "The load went on.";

static MODEL: OnceLock<Model> = OnceLock::new();
static RESULTS: Mutex<Vec<Outputs>> = Mutex::new(Vec::new());
static WAITING: Mutex<Vec<Pending>> = Mutex::new(Vec::new());
static LOAD_IS_PAUSED: AtomicBool = AtomicBool::new(true);

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
}

fn model_path() -> PathBuf {
    let build = env::var_os("ORTLANE_BUILD").expect("ORTLANE_BUILD, which `make test-rust` sets");
    Path::new(&build).join("test-models/matmul.onnx")
}

fn leave_work_behind() {
    let path = model_path();
    let model = MODEL.get_or_init(|| Model::load_with(path, &Options::new().lanes(2)).unwrap());
    let ones = vec![1f32; 128 * 128];
    let inputs = inputs!["a" => (&ones, [128, 128]), "b" => (&ones, [128, 128])];
    let result = model.run(&inputs).unwrap();
    assert_eq!(result["y"].values::<f32>().unwrap()[0], 128.0);
    RESULTS.lock().unwrap().push(result);
    for _ in 0..50 {
        model.submit(&inputs).unwrap().on_done(|result| RESULTS.lock().unwrap().extend(result));
        let mut pending = model.submit(&inputs).unwrap();
        if Box::pin(&mut pending)
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_pending()
        {
            WAITING.lock().unwrap().push(pending);
        }
    }
}

fn leave_threads_calling() {
    leave_work_behind();
    let ones = Tensor::from_vec(vec![1f32; 128 * 128], [128, 128]).unwrap();
    let call = move || MODEL.wait().run(&inputs!["a" => &ones, "b" => &ones]);
    for call in [call.clone(), call.clone()] {
        thread::spawn(move || while call().is_ok() {});
    }
    call().unwrap();
}

/// Stands for the destructor of a library that the load has opened, such as CUDA's runtime.
extern "C" fn destroy_a_librarys_statics() {
    if LOAD_IS_PAUSED.load(Ordering::SeqCst) {
        eprintln!("A library's static objects were destroyed during a load.");
    }
}

/// Returns while the process's first load is under way.
fn leave_a_load_running() {
    let (began, beginning) = mpsc::sync_channel(1);
    thread::spawn(move || {
        let options = Options::new().progress(move |_| {
            if LOAD_IS_PAUSED.load(Ordering::SeqCst) {
                assert_eq!(atexit(destroy_a_librarys_statics), 0);
                began.send(()).unwrap();
                thread::sleep(Duration::from_millis(50));
                println!("{LOAD_WENT_ON}");
                LOAD_IS_PAUSED.store(false, Ordering::SeqCst);
            }
            true
        });
        drop(Model::load_with(model_path(), &options));
    });
    beginning.recv().unwrap();
}

fn repeat(ways: impl Iterator<Item = &'static str>) {
    for way in ways {
        let child =
            Command::new(env::current_exe().unwrap()).args(["--child", way]).output().unwrap();
        let complaint = String::from_utf8_lossy(&child.stderr);
        assert!(
            child.status.success() && complaint.is_empty(),
            "{way}: {}\n{complaint}",
            child.status
        );
        assert_eq!(String::from_utf8_lossy(&child.stdout).contains(LOAD_WENT_ON), way == "loading");
    }
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--child", "return"] => leave_work_behind(),
        ["--child", "exit"] => {
            leave_work_behind();
            std::process::exit(0);
        }
        ["--child", "load-on-thread"] => thread::spawn(leave_work_behind).join().unwrap(),
        ["--child", "threads"] => leave_threads_calling(),
        ["--child", "loading"] => leave_a_load_running(),
        _ => {
            let repeats = env::var("EXIT_REPEATS").map_or(REPEATS, |text| text.parse().unwrap());
            let ways = ["return", "exit", "load-on-thread", "threads", "loading"];
            let ways = ways.into_iter().cycle().take(repeats);
            thread::scope(|scope| {
                for first in 0..AT_ONCE {
                    let share = ways.clone().skip(first).step_by(AT_ONCE);
                    scope.spawn(|| repeat(share));
                }
            });
            println!("{repeats} processes exited cleanly");
        }
    }
}
