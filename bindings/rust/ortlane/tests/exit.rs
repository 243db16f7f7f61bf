//! A process exits with 0, whatever it leaves in statics or in the queue.

use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::task::{Context, Waker};
use std::{env, thread};

use ortlane::{Model, Options, Outputs, Pending, Tensor, inputs};

const REPEATS: usize = 100;
const AT_ONCE: usize = 4;

static MODEL: OnceLock<Model> = OnceLock::new();
static RESULTS: Mutex<Vec<Outputs>> = Mutex::new(Vec::new());
static WAITING: Mutex<Vec<Pending>> = Mutex::new(Vec::new());

fn leave_work_behind() {
    let build = env::var_os("ORTLANE_BUILD").expect("ORTLANE_BUILD, which `make test-rust` sets");
    let path = Path::new(&build).join("test-models/matmul.onnx");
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
        _ => {
            let repeats = env::var("EXIT_REPEATS").map_or(REPEATS, |text| text.parse().unwrap());
            let ways =
                ["return", "exit", "load-on-thread", "threads"].into_iter().cycle().take(repeats);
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
