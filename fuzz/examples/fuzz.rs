//! Hands libFuzzer's inputs to the target that `VALI_FUZZ` names. `scripts/fuzz` builds and runs it.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<vali_fuzz::Target> = LazyLock::new(|| {
    let name = std::env::var("VALI_FUZZ").unwrap_or_default();
    vali_fuzz::TARGETS.iter().find(|(target, _)| *target == name).expect("VALI_FUZZ names no target").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    TARGET(bytes);
});
