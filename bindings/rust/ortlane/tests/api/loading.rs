use std::ffi::OsStr;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Duration;

use ortlane::{
    Device, DirectStorage, ErrorCode, Fit, Graphs, Model, Optimization, Options, Precision,
    Preprocessor, Resize, RunOptions, Tensor, WhenFull, inputs,
};

use crate::support::{
    AFFINE, assert_fails, assert_invalid, built, floats, load, load_with, options, row,
};

#[test]
fn the_library_understands_the_spelling_of_each_type() {
    let all = Options::new()
        .device(Device::Cuda(1))
        .devices([Device::Cuda(0), Device::Cuda(1)])
        .provider("tensorrt")
        .provider_library("plugin.so")
        .builder_level(5)
        .range("L", 1..=64, 32)
        .rewrite("all", true)
        .compile(false)
        .use_tuning(false)
        .verify(0.01)
        .trace("trace.json")
        .seed(u64::MAX)
        .provider_option("a=b", "c")
        .precision(Precision::Fp32)
        .graphs(Graphs::Warmed)
        .lanes(2)
        .threads(2)
        .memory_limit(1 << 40)
        .max_queue(8)
        .when_full(WhenFull::Fail)
        .max_batch(8)
        .max_delay(Duration::from_micros(1500))
        .buckets([4, 8])
        .batch_axis("x", 1)
        .batch_axis("y", None)
        .assume_independent_rows(true)
        .pad("L", [32, 64])
        .pad_value("x", f64::NEG_INFINITY)
        .assume_exact_padding(true)
        .preprocess("x", Preprocessor::BitPlanes)
        .state("x", "y")
        .constant("k", Tensor::scalar(1i64).unwrap())
        .wire("1.x", "0.y")
        .base_dir("folder")
        .map_weights(true)
        .direct_storage(DirectStorage::Off)
        .cache_dir("folder")
        .cache_limit(0)
        .dimension("N", 4)
        .optimization(Optimization::Layout)
        .custom_ops("library.so")
        .session_config("a", "b");
    // They are parsed in order, so reaching the last shows that the others were understood.
    assert_invalid(Model::load_with("unused", &all.set("last", "")), "There is no option \"last\"");
}

#[test]
fn typed_options_take_effect() {
    let scaled =
        load_with("vectors/scaled", &options().constant("scale", Tensor::scalar(3i64).unwrap()));
    assert_eq!(floats(&scaled.run(&row([2.0; 4])).unwrap(), "y"), [6.0; 4]);

    let image = Preprocessor::Image { mean: vec![0.0, 1.0, -1.0], std: vec![0.5], bgr: true };
    let model = load_with("vectors/image", &options().preprocess("x", image));
    let out = model.run(&inputs!["x" => (&[255u8, 0, 0], [1, 1, 1, 3])]).unwrap();
    assert!(
        floats(&out, "y").iter().zip([0.0, -4.0, 8.0]).all(|(y, wanted)| (y - wanted).abs() < 1e-5)
    );

    let resize = Resize { fit: Fit::Letterbox, fill: 255, ..Resize::to(1, 2) };
    let image = Preprocessor::ResizedImage { mean: vec![0.0], std: vec![1.0], bgr: false, resize };
    let resizing = options().preprocess("x", image);
    let model = load_with("vectors/image", &resizing);
    let out = model.run(&inputs!["x" => (&[0u8; 27], [1, 3, 3, 3])]).unwrap();
    assert_eq!(floats(&out, "y"), [0.0, 2.0, 0.0, 2.0, 0.0, 2.0]);

    let model = load_with("vectors/batchable", &options().max_batch(8).buckets([4, 8]));
    assert_eq!(floats(&model.run(&row([1.0, 2.0, 3.0, 5.0])).unwrap(), "y"), [3.0, -2.0]);
    let batching = model.report().unwrap().batching;
    let buckets: Vec<_> =
        batching.buckets.iter().map(|bucket| (bucket.rows, bucket.batches)).collect();
    assert_eq!((batching.max_batch, buckets, batching.axes["x"]), (8, vec![(4, 1), (8, 0)], 0));
}

#[test]
fn any_path_works_for_the_model_its_data_and_the_cache() {
    let x = inputs!["x" => (&[1f32; 64], [1, 64])];
    let wanted = load("test-models/external").run(&x).unwrap();
    for name in [
        OsStr::new("模型 モデル 🙂"),
        #[cfg(unix)]
        std::os::unix::ffi::OsStrExt::from_bytes(b"not \xff UTF-8"),
    ] {
        let scratch = std::env::temp_dir().join(format!("ortlane-rust-{}", std::process::id()));
        let folder = scratch.join(name);
        let path = folder.join(name).with_extension("onnx");
        fs::create_dir_all(&folder).unwrap();
        fs::copy(built("test-models/external.onnx"), &path).unwrap();
        fs::copy(built("test-models/external.data"), folder.join("external.data")).unwrap();

        let options = options().cache_dir(folder.join("缓存"));
        let from_bytes =
            Model::load_bytes(&fs::read(&path).unwrap(), &options.clone().base_dir(&folder));
        for model in [from_bytes.unwrap(), Model::load_with(&path, &options).unwrap()] {
            assert_eq!(floats(&model.run(&x).unwrap(), "y"), floats(&wanted, "y"));
        }
        fs::remove_dir_all(scratch).unwrap();
    }
    assert_fails(Model::load("없는 🙂.onnx"), ErrorCode::InvalidModel, "없는 🙂.onnx");
    assert_invalid(Model::load("a\0.onnx"), "NUL");
}

#[test]
fn progress_is_reported_and_can_cancel_or_panic() {
    let load = |options: Options| Model::load_with(built("test-models/external.onnx"), &options);
    let (send, steps) = mpsc::channel();
    load(options().progress(move |now| send.send(now.step.to_owned()).is_ok())).unwrap();
    assert_eq!(steps.iter().last().unwrap(), "opening");

    assert_fails(load(options().progress(|_| false)), ErrorCode::Cancelled, "");
    let panicking = options().progress(|_| panic!("ours"));
    let payload = catch_unwind(AssertUnwindSafe(|| load(panicking))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"ours"));
}

#[test]
fn stats_and_the_report_have_all_that_the_library_counts() {
    let model = load(AFFINE);
    model.warm_up_shapes(&[("x", &[1, 4])], RunOptions::new()).unwrap();
    model.warm_up(&row([0.0; 4]), RunOptions::new().outputs(["y"])).unwrap();
    model.run(&row([1.0; 4])).unwrap();
    model.run(&[]).unwrap_err();

    let (stats, report) = (model.stats().unwrap(), model.report().unwrap());
    assert_eq!((stats.requests, stats.failed_requests, stats.batches), (2, 1, 1));
    assert_eq!(report.stats, stats);
    let json: serde_json::Value = serde_json::from_str(report.json()).unwrap();
    let mut counts = json["stats"].as_object().unwrap().clone();
    counts.remove("histograms");
    assert_eq!(serde_json::Value::from(counts), stats.items().collect::<serde_json::Value>());
    let queue = &stats.histograms["queue_seconds"];
    assert_eq!((queue.count(), queue.bounds[0]), (1, 1e-6));
    assert!(queue.sum > 0.0);
    assert_eq!(report.device.parse(), Ok(model.device()));
    assert_eq!(report.runtime_version, ortlane::runtime().unwrap().version);
    assert!(report.to_string().contains(&report.runtime_version));
    assert_eq!(ortlane::version(), env!("CARGO_PKG_VERSION"));

    let plans = usize::from(model.device() != Device::Cpu);
    model.trim().unwrap();
    assert_eq!(model.report().unwrap().plans.len(), plans);
    model.trim_plans().unwrap();
    assert_eq!(model.stats().unwrap().plans, 0);
}

#[test]
fn the_report_has_each_replica() {
    let device = load(AFFINE).device();
    let model = load_with(AFFINE, &options().devices([device, device]));
    model.run(&row([1.0; 4])).unwrap();
    let report = model.report().unwrap();
    let devices: Vec<_> = report.replicas.iter().map(|replica| replica.device.parse()).collect();
    assert_eq!(devices, [Ok(device), Ok(device)]);
    assert_eq!(report.replicas.iter().map(|replica| replica.requests).sum::<u64>(), 1);
    assert_eq!(report.engines, []);
}

#[test]
fn closing_reaches_every_clone_and_may_be_repeated() {
    let model = load(AFFINE);
    let clone = model.clone();
    model.close().unwrap();
    model.close().unwrap();
    assert_fails(clone.run(&row([0.0; 4])), ErrorCode::Closed, "closed");
    assert_eq!(clone.stats().unwrap().failed_requests, 1);
}
