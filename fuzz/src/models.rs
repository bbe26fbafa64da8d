//! A model, as a blob or as the JSON inside one. No fuzzer would get through a blob's hash to its JSON.

use vali_model::{UnitHash, blob};

use crate::reports;

pub fn read(bytes: &[u8]) -> bool {
    let units = match bytes.starts_with(b"{") {
        true => blob::from_json(bytes).map(|unit| vec![(UnitHash(0), unit)]).unwrap_or_default(),
        false => blob::decode(bytes).unwrap_or_default(),
    };
    if !units.is_empty() {
        reports::make(
            &Vec::from_iter(units.iter().map(|(hash, unit)| (*hash, unit))),
            &[],
            3,
            reports::variant(bytes),
        );
    }
    !units.is_empty()
}
