//! Loads a model and runs it once. Usage: first_run FOLDER, which holds affine.onnx: y = 2x + 1.

use std::path::PathBuf;

use ortlane::{Model, inputs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("Usage: first_run FOLDER")?);
    let model = Model::load(folder.join("affine.onnx"))?;

    let x = [1f32, 2.0, 3.0, 4.0];
    let out = model.run(&inputs!["x" => (&x, [1, 4])])?;
    let y: &[f32] = out["y"].values()?;

    println!("y = {y:?}, computed on {}", model.device());
    assert_eq!(y, [3.0, 5.0, 7.0, 9.0]);
    Ok(())
}
