//! Two models in a row. What the first makes stays on the device for the second.
//! Usage: chain FOLDER, which holds encoder.onnx and head.onnx: y = 16 times the sum of x².

use std::path::PathBuf;

use ortlane::{Device, Model, Options, inputs};

const CALLS: u16 = 10;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("Usage: chain FOLDER")?);
    let encoder = Model::load(folder.join("encoder.onnx"))?;
    let head = Model::load(folder.join("head.onnx"))?;
    let both = Model::pipeline([&encoder, &head], &Options::new())?;

    for first in (0..CALLS).map(f32::from) {
        let out = both.run(&inputs!["x" => (&[first, 1.0, 2.0, 3.0], [1, 4])])?;
        assert_eq!(out["y"].values::<f32>()?, [16.0 * (first * first + 14.0)]);
    }

    let downloaded = both.stats()?.bytes_downloaded;
    println!("{CALLS} calls on {} downloaded {downloaded} bytes", both.device());
    if both.device() != Device::Cpu {
        assert_eq!(downloaded, 4 * u64::from(CALLS), "only each call's one float should come back");
    } else if std::env::var_os("ORTLANE_REQUIRE_GPU").is_some() {
        return Err(format!("A GPU is required: {}", encoder.report()?.device_reason).into());
    }
    Ok(())
}
