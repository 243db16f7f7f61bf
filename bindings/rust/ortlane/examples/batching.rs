//! Many threads share one model, which merges their calls into batches.
//! Usage: batching FOLDER, which holds batchable.onnx: y = [x0 + x1, x2 - x3].

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use ortlane::{Model, Options, inputs};

const THREADS: u16 = 16;
const CALLS_EACH: u16 = 50;

fn call_repeatedly(model: &Model, caller: f32) -> ortlane::Result<()> {
    for call in (0..CALLS_EACH).map(f32::from) {
        let out = model.run(&inputs!["x" => (&[caller, 16.0 * call, call, caller], [1, 4])])?;
        assert_eq!(out["y"].values::<f32>()?, [caller + 16.0 * call, call - caller]);
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("Usage: batching FOLDER")?);
    let options = Options::new().max_batch(THREADS.into()).max_delay(Duration::from_millis(2));
    let model = &Model::load_with(folder.join("batchable.onnx"), &options)?;

    thread::scope(|scope| {
        let callers: Vec<_> = (0..THREADS)
            .map(|caller| scope.spawn(move || call_repeatedly(model, caller.into())))
            .collect();
        callers.into_iter().try_for_each(|caller| caller.join().expect("a right answer"))
    })?;

    let stats = model.stats()?;
    println!("{} requests ran in {} batches on {}", stats.requests, stats.batches, model.device());
    assert!(stats.batches < stats.requests, "some calls should have shared a batch");
    Ok(())
}
