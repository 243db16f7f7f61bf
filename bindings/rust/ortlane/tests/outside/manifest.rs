//! Runs a manifest of test vectors, whose format is in tests/vectors/README.md of the repository.

use std::path::Path;
use std::str::{FromStr, SplitAsciiWhitespace};

use ortlane::{DType, Input, Model, Options, Outputs, Tensor, Value};

struct Words<'a>(SplitAsciiWhitespace<'a>);

impl<'a> Words<'a> {
    fn word(&mut self) -> &'a str {
        self.0.next().expect("more of the manifest")
    }

    fn parse<T: FromStr<Err: std::fmt::Debug>>(&mut self) -> T {
        self.word().parse().unwrap()
    }

    fn data(&mut self) -> Vec<u8> {
        let hex = self.word().strip_prefix('x').unwrap();
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        (0..hex.len()).step_by(2).map(byte).collect()
    }

    fn tensor(&mut self) -> Tensor {
        let dtype = self.parse();
        let shape: Vec<usize> = (0..self.parse::<usize>()).map(|_| self.parse()).collect();
        if dtype != DType::String {
            return Tensor::from_bytes(dtype, &self.data(), shape).unwrap();
        }
        let strings: Vec<_> = (0..shape.iter().product::<usize>()).map(|_| self.data()).collect();
        Tensor::from_strings(&strings, shape).unwrap()
    }

    fn value(&mut self) -> Value {
        match self.word() {
            "none" => Value::None,
            "tensor" => self.tensor().into(),
            "sequence" => {
                Value::Sequence((0..self.parse::<usize>()).map(|_| self.value()).collect())
            }
            "map" => {
                let [keys, values] = [(); 2].map(|()| self.value().tensor().unwrap().clone());
                Value::Map { keys, values }
            }
            other => panic!("{other} is no kind of value"),
        }
    }
}

fn tensors_agree(got: &Tensor, wanted: &Tensor, tolerance: f32) -> bool {
    let close =
        |(got, wanted): (&f32, &f32)| (got - wanted).abs() <= tolerance * (1.0 + wanted.abs());
    (got.dtype(), got.shape()) == (wanted.dtype(), wanted.shape())
        && match wanted.dtype() {
            DType::String => got.strings().unwrap() == wanted.strings().unwrap(),
            DType::Float32 if tolerance > 0.0 => {
                got.values::<f32>().unwrap().iter().zip(wanted.values::<f32>().unwrap()).all(close)
            }
            _ => got.bytes().unwrap() == wanted.bytes().unwrap(),
        }
}

fn agree(got: &Value, wanted: &Value, tolerance: f32) -> bool {
    match (got, wanted) {
        (Value::None, Value::None) => true,
        (Value::Tensor(got), Value::Tensor(wanted)) => tensors_agree(got, wanted, tolerance),
        (Value::Sequence(got), Value::Sequence(wanted)) => {
            got.len() == wanted.len() && got.iter().zip(wanted).all(|(a, b)| agree(a, b, tolerance))
        }
        (Value::Map { keys, values }, Value::Map { keys: wanted_keys, values: wanted }) => {
            tensors_agree(keys, wanted_keys, 0.0) && tensors_agree(values, wanted, tolerance)
        }
        _ => false,
    }
}

fn check_case(words: &mut Words<'_>, folder: &Path, mut options: Options) {
    let (case, file, tolerance) = (words.word(), words.word(), words.parse());
    println!("{case}");
    let (mut inputs, mut wanted) = (Vec::new(), Vec::new());
    loop {
        match words.word() {
            "option" => options = options.set(words.word(), words.word()),
            "entry" => options = options.set(words.word(), [words.word(), words.word()].join("=")),
            "input" => inputs.push(Input::new(words.word(), words.value())),
            "output" => wanted.push((words.word(), words.value())),
            "end" => break,
            other => panic!("{other} is no record"),
        }
    }
    let check = |got: Outputs| {
        assert_eq!(got.len(), wanted.len());
        for ((name, got), (wanted_name, wanted)) in got.iter().zip(&wanted) {
            assert_eq!(name, *wanted_name);
            assert!(agree(got, wanted, tolerance), "{name} is wrong: {got:?} for {wanted:?}");
        }
    };
    let model = Model::load_with(folder.join(file), &options).unwrap();
    check(model.run(&inputs).unwrap());
    check(model.submit(&inputs).unwrap().wait().unwrap());
}

/// Panics at a wrong answer, and returns the number of cases.
pub fn check(manifest: &Path, options: &Options) -> usize {
    let text = std::fs::read_to_string(manifest).unwrap();
    let mut words = Words(text.split_ascii_whitespace());
    assert_eq!([words.word(), words.word()], ["ortlane-vectors", "1"]);
    let mut cases = 0;
    while let Some(record) = words.0.next() {
        assert_eq!(record, "case");
        check_case(&mut words, manifest.parent().unwrap(), options.clone());
        cases += 1;
    }
    cases
}
