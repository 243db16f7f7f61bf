//! The examples of docs/rust.md, which tests/docs finds here line by line.

use std::ptr;
use std::time::Duration;

use ortlane::{DType, Model, Options, Result, RunOptions, Tensor, inputs};

use crate::support::{AFFINE, block_on, built, floats, load, row};

#[test]
fn a_future_is_awaited() -> Result<()> {
    let (path, x) = (built("vectors/affine.onnx"), [1f32, 2.0, 3.0, 4.0]);
    block_on(async {
        let options = Options::new().max_batch(64).max_delay(Duration::from_millis(2));
        let model = Model::load_with(path, &options)?;

        let pending = model.submit(&inputs!["x" => (&x, [1, 4])])?; // `x` has been copied.
        let out = pending.await?; // On any executor; or pending.wait().
        assert_eq!(floats(&out, "y"), [3.0, 5.0, 7.0, 9.0]);
        Ok(())
    })
}

#[test]
fn a_slot_and_a_buffer_are_lent_and_come_back() -> Result<()> {
    let model = load(AFFINE);
    block_on(async {
        let mut slot = model.slot(&[("x", &[8, 4])])?;
        let mut y = model.buffer(DType::Float32, [8, 4])?;

        slot.input_mut("x")?.values()?.fill(1f32);
        slot.run_with(None, RunOptions::new().write_into("y", &mut y))?; // Or a number of rows.
        assert_eq!(y.values::<f32>()?, [3.0; 32]);

        slot.input_mut("x")?.values()?.fill(2f32);
        let (slot, out) = slot.submit_with(None, RunOptions::new().write_into("y", y)).await;
        let y = out?.take_buffer("y")?;
        assert_eq!(y.values::<f32>()?, [5.0; 32]);
        assert_eq!(slot.input("x")?.values::<f32>()?, [2.0; 32]);
        Ok(())
    })
}

#[test]
fn values_pass_between_models_and_steps() -> Result<()> {
    let (encoder, head) = (load("vectors/encoder"), load("vectors/head"));
    let (path, given) = (built("vectors/accumulator.onnx"), row([2.0; 4]));

    let both = Model::pipeline([&encoder, &head], &Options::new())?;
    assert_eq!(floats(&both.run(&given)?, "y"), [256.0]);

    let hidden = encoder.run_with(&given, RunOptions::new().keep_on_device(true))?;
    let out = head.run(&hidden.to_inputs())?;
    assert_eq!(floats(&out, "y"), [256.0]);

    let accumulator = Model::load_with(path, &Options::new().state("total", "next_total"))?;
    let sequence = accumulator.sequence(&[])?;
    let step = sequence.run(&given)?;
    assert_eq!(floats(&step, "y"), [4.0; 4]);
    Ok(())
}

#[test]
#[allow(clippy::undocumented_unsafe_blocks, reason = "one comment covers the three")]
fn a_raw_pointer_is_read_on_a_stream() -> Result<()> {
    let (model, stream) = (load(AFFINE), ptr::null_mut());
    let kept = RunOptions::new().keep_on_device(true);
    let allocation = model.run_with(&row([1.0; 4]), kept)?["y"].clone();
    let (pointer, device) = (allocation.as_ptr(), allocation.device());

    // SAFETY: The result that owns the memory never changes, and the default stream always exists.
    unsafe { allocation.use_on(stream)? };
    let x = unsafe { Tensor::from_raw(pointer, DType::Float32, [1, 4], device, allocation)? };
    let options = unsafe { RunOptions::new().keep_on_device(true).stream(stream) };
    let out = model.run_with(&inputs!["x" => x], options)?;
    assert_eq!(out["y"].to_host()?.values::<f32>()?, [7.0; 4]);
    Ok(())
}
