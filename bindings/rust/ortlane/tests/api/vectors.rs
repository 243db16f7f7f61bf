use crate::support::{built, options};

#[path = "../outside/manifest.rs"]
mod manifest;

#[test]
fn every_shared_vector_gives_plain_ort_s_answer() {
    let cases = manifest::check(&built("vectors/manifest.txt"), &options());
    assert!(cases > 30, "only {cases} cases ran");
}
