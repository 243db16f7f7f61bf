use ortlane::{Device, ErrorCode, Model, RunOptions, Sequence, inputs};

use crate::support::{assert_fails, floats, load_with, options, row};

/// y = 2 (total + x), which becomes the next total.
fn accumulator() -> Model {
    load_with("vectors/accumulator", &options().state("total", "next_total"))
}

fn total_after(sequence: &Sequence, x: f32) -> f32 {
    floats(&sequence.run(&row([x; 4])).unwrap(), "y")[0] / 2.0
}

#[test]
fn interleaved_sequences_keep_their_own_state_on_the_device() {
    let model = accumulator();
    let [a, b] = [(); 2].map(|()| model.sequence(&[]).unwrap());
    for step in (1..=10u8).map(f32::from) {
        assert_eq!((total_after(&a, 1.0), total_after(&b, 100.0)), (step, 100.0 * step));
    }
    a.reset(&[]).unwrap();
    assert_eq!((total_after(&a, 1.0), total_after(&b, 100.0)), (1.0, 1100.0));

    let stats = model.stats().unwrap();
    let only_y = if model.device() == Device::Cpu { 0 } else { 22 * 16 };
    assert_eq!((stats.sequences, stats.bytes_downloaded), (2, only_y));
}

#[test]
fn state_may_change_its_shape() {
    let model = load_with("test-models/append", &options().state("past", "present"));
    let sequence = model.sequence(&inputs!["past" => (&[0f32; 8], [1, 2, 1, 4])]).unwrap();
    for step in [1f32, 2.0] {
        sequence.run(&inputs!["new" => (&[step; 8], [1, 2, 1, 4])]).unwrap();
    }
    let state = sequence.state().unwrap();
    assert_eq!(state["past"].shape(), [1, 2, 3, 4]);
    assert_eq!(floats(&state, "past"), [[0.0; 4], [1.0; 4], [2.0; 4]].repeat(2).concat());
}

#[test]
fn state_is_copied_in_and_out_and_forked() {
    let model = accumulator();
    let mut start = ortlane::Buffer::from_vec(vec![10f32; 4], [1, 4]).unwrap();
    let sequence = model.sequence(&inputs!["total" => &start]).unwrap();
    start.values_mut().unwrap().fill(0f32);
    assert_eq!(total_after(&sequence, 1.0), 11.0);

    let (saved, fork) = (sequence.state().unwrap(), sequence.fork().unwrap());
    assert_eq!((total_after(&sequence, 1.0), total_after(&fork, 5.0)), (12.0, 16.0));
    sequence.reset(&saved.to_inputs()).unwrap();
    assert_eq!((total_after(&sequence, 2.0), floats(&saved, "total")[0]), (13.0, 11.0));

    sequence.close().unwrap();
    assert_fails(sequence.run(&row([0.0; 4])), ErrorCode::Closed, "");
}

#[test]
fn submitted_steps_run_in_order_even_if_dropped() {
    let sequence = accumulator().sequence(&[]).unwrap();
    for _ in 0..20 {
        drop(sequence.submit(&row([1.0; 4])).unwrap());
    }
    let last = sequence.submit(&row([1.0; 4])).unwrap();
    drop(sequence);
    assert_eq!(floats(&last.wait().unwrap(), "y"), [42.0; 4]);
}

#[test]
fn many_sequences_step_in_one_call() {
    let model = accumulator();
    let sequences = [(); 2].map(|()| model.sequence(&[]).unwrap());
    total_after(&sequences[1], 100.0);
    let x = [[1f32; 4], [2.0; 4]].concat();
    let out = model.run_sequences(&sequences, &inputs!["x" => (&x, [2, 4])], RunOptions::new());
    assert_eq!(floats(&out.unwrap(), "y"), [[2.0; 4], [204.0; 4]].concat());
}

/// A result never changes and a destination is only borrowed, so neither may be the state itself.
#[test]
fn state_shares_no_memory_with_a_result_or_a_destination() {
    let sequence = accumulator().sequence(&[]).unwrap();
    let state_too = || RunOptions::new().outputs(["y", "next_total"]);
    let first = sequence.run_with(&row([1.0; 4]), state_too()).unwrap();
    let mut total = [0f32; 4];
    sequence
        .run_with(&row([1.0; 4]), state_too().write_into("next_total", (&mut total, [1, 4])))
        .unwrap();
    assert_eq!(total, [2.0; 4]);
    std::hint::black_box(&mut total).fill(-50.0);
    assert_eq!((total_after(&sequence, 1.0), total), (3.0, [-50.0; 4]));
    assert_eq!(floats(&first, "next_total"), [1.0; 4]);
}
