use half::{bf16, f16};
use num_complex::Complex;
use ortlane::{DType, Element, ErrorCode, Kind, Model, RunOptions, Tensor, Value, inputs};

use crate::support::{AFFINE, assert_fails, assert_invalid, built, floats, load, options, row};

#[test]
fn every_element_goes_in_as_a_slice_and_comes_out_as_one() {
    macro_rules! check {
        ($($name:literal: $type:ty = $values:expr,)*) => {
            let given = inputs![
                $(concat!("x_", $name) => (&const { $values as [$type; 2] }, [2])),*
            ];
            let out = load("test-models/every_type").run(&given).unwrap();
            $(let y: &[$type] = out[concat!("y_", $name)].values().unwrap();
            assert_eq!(y, [$values; 2].concat());)*
        };
    }
    check! {
        "float": f32 = [1.5, f32::MIN],
        "double": f64 = [0.1, f64::MAX],
        "float16": f16 = [f16::PI, f16::MIN],
        "bfloat16": bf16 = [bf16::E, bf16::MAX],
        "int8": i8 = [1, i8::MIN],
        "int16": i16 = [2, i16::MIN],
        "int32": i32 = [3, i32::MIN],
        "int64": i64 = [4, i64::MIN],
        "uint8": u8 = [5, u8::MAX],
        "uint16": u16 = [6, u16::MAX],
        "uint32": u32 = [7, u32::MAX],
        "uint64": u64 = [8, u64::MAX],
        "bool": bool = [true, false],
    }
}

#[test]
fn complex_numbers_are_real_then_imaginary() {
    let bytes = [1f32, 2.0].map(f32::to_ne_bytes).concat();
    let tensor = Tensor::from_bytes(DType::Complex64, &bytes, [1]).unwrap();
    assert_eq!(tensor.values::<Complex<f32>>().unwrap(), [Complex::new(1.0, 2.0)]);
    assert_eq!(Complex::<f64>::DTYPE.bits(), Some(8 * size_of::<Complex<f64>>()));
}

#[test]
fn bool_is_a_normal_type() {
    let mask = [true, false, false, true, true, false, true];
    let given = inputs!["mask" => (&mask, [7]), "a" => (&[1f32; 7], [7]), "b" => (&[2f32; 7], [7])];
    let out = load("vectors/where").run(&given).unwrap();
    assert_eq!(floats(&out, "y"), mask.map(|set| if set { 1.0 } else { 2.0 }));
    assert_eq!(out["other"].values::<bool>().unwrap(), mask.map(|set| !set));
}

#[test]
fn a_byte_that_is_no_bool_never_becomes_one() {
    let model = load("test-models/every_type");
    let shapes: Vec<_> = model.inputs().iter().map(|port| (&*port.name, &[2][..])).collect();
    let mut slot = model.slot(&shapes).unwrap();
    slot.input_mut("x_bool").unwrap().bytes().unwrap().copy_from_slice(&[0, 7]);

    let out = slot.run(None).unwrap();
    assert_eq!(out["y_bool"].bytes().unwrap(), [0, 7, 0, 7]);
    assert_invalid(out["y_bool"].values::<bool>(), "Element 1 is the byte 7");

    let mut y = [false; 4];
    slot.run_with(None, RunOptions::new().write_into("y_bool", (&mut y, [4]))).unwrap();
    assert_eq!(Tensor::from_vec(y.to_vec(), [4]).unwrap().bytes().unwrap(), [0, 1, 0, 1]);

    slot.input_mut("x_bool").unwrap().values::<bool>().unwrap();
    assert_eq!(slot.input("x_bool").unwrap().bytes().unwrap(), [0, 1]);
    assert_eq!(Tensor::from_bytes(DType::Bool, &[9], []).unwrap().bytes().unwrap(), [1]);
}

#[test]
fn strings_may_hold_any_bytes_but_are_never_plain_memory() {
    let model = load("vectors/strings");
    let texts: [&[u8]; 3] = [b"", b"a\0b", b"\xff"];
    let out = model.run(&inputs!["x" => Tensor::from_strings(&texts, [3]).unwrap()]).unwrap();
    assert_eq!(out["y"].byte_strings().unwrap(), texts);
    assert_invalid(out["y"].strings(), "Element 2 is not UTF-8");
    assert_invalid(out["y"].bytes(), "Strings are not plain memory");
    assert_invalid(Tensor::from_bytes(DType::String, &[1; 16], [1]), "from_strings");
    assert_invalid(model.buffer(DType::String, [1]), "from_strings");
    assert_fails(model.slot(&[("x", &[1])]), ErrorCode::Unsupported, "cannot be written in place");
}

#[test]
fn a_slice_must_fit_its_shape() {
    let model = load(AFFINE);
    let run = |x: &[f32], shape: [usize; 2]| model.run(&inputs!["x" => (x, shape)]);
    assert_invalid(run(&[1.0; 3], [1, 4]), "Input \"x\": The shape [1, 4] needs 4 values, but 3");
    assert_invalid(run(&[], [1, 4]), "needs 4 values, but 0");
    assert_invalid(run(&[], [1 << 32, 1 << 32]), "too many elements");
    assert_invalid(run(&[], [0, usize::MAX]), "negative size");
    assert_eq!(run(&[], [0, 4]).unwrap()["y"].shape(), [0, 4]);
    assert_invalid(Tensor::from_bytes(DType::Int4, &[0], [3]), "needs 2 bytes, but 1");
    assert_invalid(Tensor::from_strings(&["a"], [2]), "needs 2 values, but 1");
}

#[test]
fn a_wrong_name_type_or_kind_is_an_error_that_says_so() {
    let model = load(AFFINE);
    assert_invalid(model.run(&inputs!["x" => (&[1f64], [1, 1])]), "Convert it to float32");
    assert_invalid(model.run(&inputs!["x\0" => (&[1f32], [1, 1])]), "cannot hold a NUL");
    assert_invalid(model.run_with(&row([0.0; 4]), RunOptions::new().outputs(["\0"])), "NUL");
    let out = model.run(&row([0.0; 4])).unwrap();
    assert_invalid(out.tensor("z"), "There is no output \"z\". Choose from [\"y\"].");
    assert_invalid(out["y"].values::<i32>(), "holds float32, not int32");
    assert_invalid(Value::None.tensor(), "an empty optional, not a tensor");
}

#[test]
fn inputs_made_from_temporaries_keep_their_own_memory() {
    let parts = (1..=7).map(|part| Tensor::from_vec(vec![part as f32], [1]).unwrap().into());
    let given = inputs![
        "items" => Value::Sequence(parts.collect()),
        "last" => Tensor::from_vec(vec![8f32], [1]).unwrap(),
    ];
    let _reuse_freed_memory: Vec<_> = (0..100).map(|_| vec![-1f32]).collect();
    let out = load("vectors/sequence").run(&given).unwrap();
    drop(given);
    let Value::Sequence(all) = out.value("all").unwrap() else { panic!("{out:?}") };
    let all: Vec<f32> =
        all.iter().map(|item| item.tensor().unwrap().values().unwrap()[0]).collect();
    assert_eq!(all, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
}

#[test]
fn a_result_outlives_its_outputs_and_its_model() {
    let model = load(AFFINE);
    let y = model.run(&row([1.0, 2.0, 3.0, 4.0])).unwrap()["y"].clone();
    model.run(&row([9.0; 4])).unwrap();
    model.close().unwrap();
    drop(model);
    let elsewhere = std::thread::spawn(move || y.values::<f32>().unwrap().to_vec());
    assert_eq!(elsewhere.join().unwrap(), [3.0, 5.0, 7.0, 9.0]);
}

/// A result has no lifetime, so it must not point into a slice that the call only borrowed.
#[test]
fn a_result_never_shares_memory_with_a_borrowed_input() {
    let mut x = [1f32, 2.0];
    let same = load("test-models/passthrough");
    let same = same.run(&inputs!["x" => (&x, [2]), "unused" => (&x, [2])]).unwrap();
    let optional = load("vectors/optional").run(&inputs!["x" => (&x, [2])]).unwrap();
    let given = inputs!["items" => Value::Sequence(Vec::new()), "last" => (&x, [2])];
    let listed = load("vectors/sequence").run(&given).unwrap();
    drop(given);
    std::hint::black_box(&mut x).fill(0.0);

    let Value::Sequence(all) = listed.value("all").unwrap() else { panic!("{listed:?}") };
    for result in [&same["x"], &same["y"], &optional["y"], all[0].tensor().unwrap()] {
        assert_eq!(result.values::<f32>().unwrap(), [1.0, 2.0]);
    }
}

#[test]
fn ports_and_metadata_are_as_the_model_declares() {
    let model = load("test-models/zipmap");
    let (x, labelled) = (&model.inputs()[0], &model.outputs()[1]);
    assert_eq!((&*x.name, &*x.to_string(), x.optional), ("x", "float32 [N,2]", false));
    let shape: Vec<_> = x.shape.iter().flatten().map(|axis| (axis.size, &*axis.name)).collect();
    assert_eq!(shape, [(None, "N"), (Some(2), "")]);
    assert_eq!((labelled.kind, labelled.key_dtype), (Some(Kind::Sequence), Some(DType::String)));
    assert_eq!(labelled.onnx_type, "seq(map(string,tensor(float)))");
    assert_eq!(model.metadata().producer, "ortlane tests");
    assert_eq!(model.metadata().custom["colour"], "green");
    assert_eq!(load("test-models/overridable").overridable_initializers()[0].name, "gain");
}

#[test]
fn metadata_keeps_its_nuls() {
    let mut bytes = std::fs::read(built("test-models/affine.onnx")).unwrap();
    for word in [b"green", b"tests"] {
        let at = bytes.windows(5).position(|found| found == word).unwrap();
        bytes[at + 2] = 0;
    }
    let model = Model::load_bytes(&bytes, &options()).unwrap();
    assert_eq!(model.metadata().producer, "ortlane te\0ts");
    assert_eq!(model.metadata().custom["colour"], "gr\0en");
}
