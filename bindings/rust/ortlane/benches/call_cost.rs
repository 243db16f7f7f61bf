//! The time of one call from Rust beside C++'s, on a model that does next to nothing.
//! Usage: call_cost CPP_CALL_COST one_node.onnx DEVICE

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Instant;

use ortlane::{DType, Model, Options, RunOptions, inputs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// Microseconds a call, by path.
type Times = BTreeMap<String, f64>;

const PASSES: usize = 5;
const ROUNDS: usize = 41;
const CALLS_IN_A_ROUND: u16 = 2000;
const MAX_ADDED_MICROSECONDS: f64 = 3.0;
const SHAPE: [usize; 2] = [1, 8];

/// From the C++ program's lines "cpp PATH MICROSECONDS".
fn cpp_times(program: &str, model: &str, device: &str) -> Result<Times> {
    let output = Command::new(program).args([model, device]).output()?;
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    (str::from_utf8(&output.stdout)?.lines())
        .filter_map(|line| line.strip_prefix("cpp ")?.split_once(' '))
        .map(|(path, time)| Ok((path.to_owned(), time.parse()?)))
        .collect()
}

/// `call` runs the model with this first element, and returns the first element of the answer.
fn median_microseconds(mut call: impl FnMut(f32) -> ortlane::Result<f32>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        for x in (1..=CALLS_IN_A_ROUND).map(f32::from) {
            assert_eq!(call(x)?, -x);
        }
        times.push(start.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS_IN_A_ROUND));
    }
    Ok(median(times))
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn rust_times(path: &str, device: &str) -> Result<Times> {
    let model = Model::load_with(path, &Options::new().device(device.parse()?).threads(1))?;
    let run_time = median_microseconds(|first| {
        let mut x = [0.0; 8];
        x[0] = first;
        Ok(model.run(&inputs!["x" => (&x, SHAPE)])?["y"].values()?[0])
    })?;
    let mut slot = model.slot(&[("x", &SHAPE)])?;
    let mut y = model.buffer(DType::Float32, SHAPE)?;
    let slot_time = median_microseconds(|first| {
        slot.input_mut("x")?.values()?[0] = first;
        slot.run_with(None, RunOptions::new().write_into("y", &mut y))?;
        Ok(y.values()?[0])
    })?;
    Ok([("run".to_owned(), run_time), ("slot".to_owned(), slot_time)].into())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [program, path, device, ..] = &arguments[..] else {
        return Err("Usage: call_cost CPP_CALL_COST one_node.onnx DEVICE".into());
    };
    // The two take turns, so that drift in the machine hits them alike.
    let (mut cpp, mut rust) = (Vec::new(), Vec::new());
    for _ in 0..PASSES {
        cpp.push(cpp_times(program, path, device)?);
        rust.push(rust_times(path, device)?);
    }

    let mut keeps_up = true;
    for path in ["run", "slot"] {
        let [cpp, rust] =
            [&cpp, &rust].map(|all| median(all.iter().map(|pass| pass[path]).collect()));
        println!("cpp {path} {cpp:.2}\nrust {path} {rust:.2}");
        println!("# Rust adds {:.2} us, of the {MAX_ADDED_MICROSECONDS} allowed", rust - cpp);
        keeps_up &= rust - cpp <= MAX_ADDED_MICROSECONDS;
    }
    if keeps_up { Ok(()) } else { Err("Rust adds too much to a call.".into()) }
}
