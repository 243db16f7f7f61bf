//! On the CPU "the device" is the host, and nothing is downloaded.

use std::{ptr, thread};

use ortlane::{Buffer, DType, Device, Model, Options, RunOptions, Tensor, inputs};

use crate::support::{AFFINE, assert_invalid, floats, load, row};

/// The encoder makes 64 MiB of this.
const ROWS: usize = 1 << 18;

fn kept() -> RunOptions<'static> {
    RunOptions::new().keep_on_device(true)
}

fn downloaded(model: &Model) -> u64 {
    model.stats().unwrap().bytes_downloaded
}

fn on_a_gpu(model: &Model, bytes: usize) -> u64 {
    if model.device() == Device::Cpu { 0 } else { bytes as u64 }
}

#[test]
fn a_result_on_the_device_feeds_the_next_model() {
    let (encoder, head) = (load("vectors/encoder"), load("vectors/head"));
    let hidden =
        encoder.run_with(&inputs!["x" => (&vec![2f32; ROWS * 4], [ROWS, 4])], kept()).unwrap();
    assert_eq!((hidden["hidden"].device(), downloaded(&encoder)), (encoder.device(), 0));
    drop(encoder);
    assert_eq!(floats(&head.run(&hidden.to_inputs()).unwrap(), "y"), vec![256.0; ROWS]);
    assert_eq!(downloaded(&head), on_a_gpu(&head, 4 * ROWS));
}

#[test]
fn a_pipeline_downloads_only_what_is_asked_for() {
    let (encoder, head) = (load("vectors/encoder"), load("vectors/head"));
    let both = Model::pipeline([&encoder, &head], &Options::new()).unwrap();
    drop((encoder, head));
    let out = both.run(&inputs!["x" => (&vec![2f32; ROWS * 4], [ROWS, 4])]).unwrap();
    assert_eq!((out.len(), floats(&out, "y")), (1, &vec![256.0; ROWS][..]));
    assert_eq!(downloaded(&both), on_a_gpu(&both, 4 * ROWS));

    assert_eq!(both.intermediates()[0].name, "hidden");
    let out = both.run_with(&row([3.0; 4]), RunOptions::new().outputs(["hidden"])).unwrap();
    assert_eq!(floats(&out, "hidden"), [9.0; 64]);
}

#[test]
fn wires_join_ports_of_different_names() {
    let affine = load(AFFINE);
    let twice = Model::pipeline([&affine, &affine], &Options::new().wire("1.x", "0.y")).unwrap();
    assert_eq!(floats(&twice.run(&row([1.0; 4])).unwrap(), "y"), [7.0; 4]);
}

#[test]
fn raw_device_memory_is_read_and_written_in_a_stream_s_order() {
    let (model, stream) = (load(AFFINE), ptr::null_mut());
    let on_device = |x| model.run_with(&row([x; 4]), kept()).unwrap()["y"].clone();
    // SAFETY: Each result is used in one way only, and lives until the mark has passed. The default
    // stream always exists.
    unsafe {
        let mut y = Buffer::from_tensor(on_device(0.0)).unwrap();
        for x in (0..8u8).map(f32::from) {
            let owner = on_device(x);
            owner.use_on(stream).unwrap();
            let raw =
                Tensor::from_raw(owner.as_ptr(), DType::Float32, [1, 4], owner.device(), owner);
            let given = inputs!["x" => raw.unwrap()];
            model
                .run_with(&given, RunOptions::new().stream(stream).write_into("y", &mut y))
                .unwrap();
            let mark = model.mark(stream).unwrap();
            while !mark.passed().unwrap() {
                thread::yield_now();
            }
            assert_eq!(y.to_host().unwrap().values::<f32>().unwrap(), [4.0 * x + 3.0; 4]);
        }
    }
    assert_eq!(on_device(1.0).to_host().unwrap().values::<f32>().unwrap(), [3.0; 4]);
}

#[test]
fn memory_on_another_device_is_never_touched() {
    let nowhere = ptr::dangling_mut::<f32>().cast();
    // SAFETY: The model is not on this device, so every use is refused.
    let far = unsafe { Buffer::from_raw(nowhere, DType::Float32, [1, 4], Device::Cuda(99), ()) };
    let mut far = far.unwrap();
    assert_invalid(far.values::<f32>(), "is on cuda:99. Call to_host()");
    assert_invalid(far.values_mut::<f32>(), "is on cuda:99");
    assert_invalid(load(AFFINE).run(&inputs!["x" => &far]), "is on cuda:99, but the model is on");
}

#[test]
fn a_pipeline_s_results_share_no_memory_with_its_inputs_or_destinations() {
    let same = load("test-models/passthrough");
    let twice = Model::pipeline([&same, &same], &Options::new()).unwrap();
    let (mut x, mut y) = ([1f32, 2.0], [0f32; 2]);
    let into = RunOptions::new().write_into("y", (&mut y, [2]));
    let out = twice.run_with(&inputs!["x" => (&x, [2]), "unused" => (&x, [2])], into).unwrap();
    assert_eq!(y, x);
    std::hint::black_box([&mut x, &mut y]).into_iter().for_each(|memory| memory.fill(0.0));
    assert_eq!(floats(&out, "x"), [1.0, 2.0]);
}
