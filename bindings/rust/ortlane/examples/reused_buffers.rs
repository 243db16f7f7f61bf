//! Runs again and again with no new tensor memory, and on a GPU no host copy.
//! Usage: reused_buffers FOLDER, which holds affine.onnx: y = 2x + 1.

use std::path::PathBuf;

use ortlane::{DType, Model, RunOptions};

const CALLS: u16 = 100;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("Usage: reused_buffers FOLDER")?);
    let model = Model::load(folder.join("affine.onnx"))?;
    let mut slot = model.slot(&[("x", &[8, 4])])?;
    let mut y = model.buffer(DType::Float32, [8, 4])?;

    for call in (0..CALLS).map(f32::from) {
        slot.input_mut("x")?.values()?.fill(call);
        slot.run_with(None, RunOptions::new().write_into("y", &mut y))?;
        assert_eq!(y.values::<f32>()?, [2.0 * call + 1.0; 32]);
    }
    println!("{CALLS} calls went through the same two buffers on {}", model.device());
    Ok(())
}
