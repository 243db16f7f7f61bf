use ndarray::{Array, Array2, arr1, s};
use ortlane::{ErrorCode, RunOptions, inputs};

use crate::support::{AFFINE, assert_fails, assert_invalid, load};

fn counting() -> Array2<f32> {
    Array::from_shape_fn((4, 6), |(row, column)| (row * 6 + column) as f32)
}

#[test]
fn any_strides_are_honoured() {
    let (model, x, line) = (load(AFFINE), counting(), arr1(&[1f32, 2.0, 3.0]));
    for view in [
        x.view(),
        x.t(),
        x.slice(s![..;2, 1..;3]),
        x.slice(s![..;-1, ..;-1]),
        x.slice(s![1..3, ..]),
        x.slice(s![..0, ..]),
        line.broadcast((5, 3)).unwrap(),
    ] {
        let out = model.run(&inputs!["x" => view]).unwrap();
        assert_eq!(out["y"].array::<f32>().unwrap(), (&view * 2.0 + 1.0).into_dyn());
    }
}

#[test]
fn a_view_too_large_to_copy_is_an_error() {
    let one = arr1(&[1f32]);
    let huge = one.broadcast((1 << 31, 1 << 31)).unwrap();
    assert_fails(load(AFFINE).run(&inputs!["x" => huge]), ErrorCode::OutOfMemory, "no room");
}

#[test]
fn a_row_major_array_takes_an_output() {
    let (model, x) = (load(AFFINE), counting());
    let mut y = Array2::<f32>::zeros((4, 6));
    model.run_with(&inputs!["x" => &x], RunOptions::new().write_into("y", &mut y)).unwrap();
    assert_eq!(y, &x * 2.0 + 1.0);

    let transposed = RunOptions::new().write_into("y", y.view_mut().reversed_axes());
    assert_invalid(model.run_with(&inputs!["x" => x.t()], transposed), "not dense and row-major");
}

#[test]
fn a_slot_is_filled_as_an_array() {
    let mut slot = load(AFFINE).slot(&[("x", &[6, 4])]).unwrap();
    slot.input_mut("x").unwrap().array::<f32>().unwrap().assign(&counting().t());
    let wanted = (&counting().t() * 2.0 + 1.0).into_dyn();
    assert_eq!(slot.run(None).unwrap()["y"].array::<f32>().unwrap(), wanted);
}
