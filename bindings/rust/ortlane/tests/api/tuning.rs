use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use std::{env, fs, process};

use ortlane::TuneOptions;

use crate::support::{AFFINE, assert_invalid, floats, load, load_with, options, row};

#[test]
fn trials_run_and_a_later_load_is_tuned() {
    let cache = env::temp_dir().join(format!("ortlane-tuning-{}", process::id()));
    let options = options().cache_dir(&cache).threads(1).max_batch(1).rewrite("all", false);
    let model = load_with(AFFINE, &options);
    let mut tried = Vec::new();
    let watched = TuneOptions::new().progress(|now| {
        tried.push(now.candidate.to_owned());
        true
    });
    let tuning = model.tune(&row([1.0; 4]), watched).unwrap();
    let later = load_with(AFFINE, &options);
    fs::remove_dir_all(cache).unwrap();

    tried.dedup();
    assert_eq!(tried.len(), 3);
    for (trial, candidate) in tuning.trials.iter().zip(tried) {
        assert!(trial.settings == candidate && trial.seconds > 0.0, "{trial:?}");
    }
    assert_eq!(later.report().unwrap().tuning, tuning);
    assert_eq!(floats(&later.run(&row([0.0, 1.0, 2.0, 3.0])).unwrap(), "y"), [1.0, 3.0, 5.0, 7.0]);
}

#[test]
fn a_panic_in_the_callback_ends_the_search() {
    let model = load(AFFINE);
    let tune = |options| model.tune_shapes(&[("x", &[1, 4])], options);
    let panicking = TuneOptions::new().progress(|_| panic!("on purpose"));
    assert!(catch_unwind(AssertUnwindSafe(|| tune(panicking))).is_err());
    assert_invalid(tune(TuneOptions::new().budget(Duration::ZERO)), "budget");
}
