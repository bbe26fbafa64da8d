//! Fuzzes the reader of models. An input is a whole blob or, if it starts with `{`, the JSON inside one, since no
//! fuzzer would get past a blob's hash to its JSON.

use vali_model::{UnitHash, blob};

use crate::reports;

pub fn read(bytes: &[u8]) -> bool {
    let read = if bytes.starts_with(b"{") {
        blob::from_json(bytes).map(|unit| vec![(UnitHash(0), unit)])
    } else {
        blob::decode(bytes)
    };
    let units = read.unwrap_or_default();
    if units.is_empty() {
        return false;
    }
    let by_hash: Vec<_> = units.iter().map(|(hash, unit)| (*hash, unit)).collect();
    reports::make(&by_hash, &[], 3, reports::variant(bytes));
    true
}
