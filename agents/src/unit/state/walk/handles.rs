//! Gives MPI's handles the names that they have in a file of state, which fit any MPI.

use std::ops::Range;

use super::{WORD, Walker};
use crate::unit::state::types::{NumberKind, Shape};
use crate::unit::state::value::Value;

impl<'a> Walker<'a> {
    /// The name of the predefined handle in an `int` or a pointer. The type of a template's argument, as in
    /// `vector<MPI_Request>`, does not show that it is a handle. MPICH's null handles are common numbers, apart from
    /// that of a request.
    pub(super) fn undeclared_handle(&self, range: Range<u64>, shape: &Shape) -> Option<&'a str> {
        let size = range.end - range.start;
        let is_integer = size == 4 && matches!(shape, Shape::Number(NumberKind::Signed));
        let is_pointer = size == WORD && matches!(shape, Shape::Pointer { .. });
        let bits = (is_integer || is_pointer).then(|| self.image.bits(range.start, size))??;
        let name = self.snapshot.predefined_handles.get(&bits)?;
        let is_unusual = bits >> 30 > 0 || name == "MPI_REQUEST_NULL" && bits >> 24 > 0;
        (is_pointer || is_unusual).then_some(name)
    }

    pub(super) fn handle(&mut self, range: Range<u64>, kind: &str) -> Value {
        let bits = self.image.bits(range.start, range.end - range.start).unwrap_or(0);
        if let Some(name) = self.snapshot.predefined_handles.get(&bits) {
            return Value::word(name);
        }
        if let Some(communicator) = self.snapshot.communicators.get(&bits).filter(|_| kind == "Comm") {
            return Value::word(format!(
                "comm:{}",
                self.shared.communicators.insert_full(communicator.clone()).0
            ));
        }
        if let Some(datatype) = self.snapshot.datatypes.get(&bits).filter(|_| kind == "Datatype") {
            return Value::word(format!("type:{}", self.shared.datatypes.insert_full(datatype.clone()).0));
        }
        if self.snapshot.accesses.has_read(range) && !["Comm", "Request"].contains(&kind) {
            self.shared.lacks.insert(format!("an MPI_{kind} that was made before the call"));
        }
        Value::word(format!("MPI_{}_NULL", kind.to_uppercase()))
    }
}
