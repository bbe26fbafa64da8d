//! Compares what one rank sends with what another expects, by MPI's rules for matching types.
//!
//! A type signature is the sequence of basic types in the data, however derived types group them. So 4 of
//! `{int, double}` match 2 of `{int, double, int, double}`. A *run* is a basic type and how often it repeats.

use vali_model::mpi::BASIC_TYPES;
use vali_runtime_shim::trace::{Data, Datatype, Trace};

/// Signatures that agree for so many runs are taken to agree.
const MAX_RUNS: usize = 1_000;
/// The basic types below this are `MPI_BYTE` and `MPI_PACKED`, which say nothing of what they hold.
const FIRST_TYPED: u32 = 2;

/// The type signature of `count` items of a datatype.
#[derive(Clone, Copy)]
pub struct Signature<'a> {
    datatype: &'a Datatype,
    count: u32,
}

fn type_name(basic: u32) -> &'static str {
    BASIC_TYPES.get(basic as usize).copied().unwrap_or("an unknown type")
}

impl<'a> Signature<'a> {
    /// `None` if the trace doesn't have the datatype, or if the count or the type's size was too large to
    /// record.
    pub fn of(trace: &'a Trace, data: Data) -> Option<Self> {
        Some(Signature {
            datatype: trace.datatype(data).filter(|datatype| data.count.max(datatype.bytes) != u32::MAX)?,
            count: data.count,
        })
    }

    pub fn bytes(self) -> u64 {
        u64::from(self.datatype.bytes) * u64::from(self.count)
    }

    /// The runs of the signature. A datatype with a single run gives one long run.
    fn runs(self) -> impl Iterator<Item = (u32, u128)> {
        let runs = &self.datatype.runs;
        let repeats = u128::from(self.datatype.times) * u128::from(self.count);
        let (factor, passes) =
            if runs.len() == 1 { (repeats, repeats.min(1)) } else { (1, repeats.min(MAX_RUNS as u128)) };
        (0..passes)
            .flat_map(move |_| runs.iter().map(move |(basic, count)| (*basic, u128::from(*count) * factor)))
    }

    /// The first basic types at which the two signatures differ, as far as the shorter one goes. From an
    /// `MPI_BYTE` or `MPI_PACKED` on, nothing clashes.
    pub fn clash(self, other: Signature) -> Option<[&'static str; 2]> {
        let mut left_runs = self.runs();
        let mut right_runs = other.runs();
        let (mut left_type, mut left_count) = left_runs.next()?;
        let (mut right_type, mut right_count) = right_runs.next()?;
        for _ in 0..MAX_RUNS {
            if left_type.min(right_type) < FIRST_TYPED {
                return None;
            }
            if left_type != right_type {
                return Some([type_name(left_type), type_name(right_type)]);
            }
            let shared = left_count.min(right_count);
            left_count -= shared;
            right_count -= shared;
            if left_count == 0 {
                (left_type, left_count) = left_runs.next()?;
            }
            if right_count == 0 {
                (right_type, right_count) = right_runs.next()?;
            }
        }
        None
    }
}

impl std::fmt::Display for Signature<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.datatype.runs.len(), self.runs().next()) {
            (1, Some((basic, count))) => write!(f, "{count} {}", type_name(basic)),
            _ => write!(f, "{} bytes", self.bytes()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_match_by_their_sequence_however_it_is_grouped() {
        let (int, double) = (2, 3);
        let of = |times, runs: &[(u32, u32)]| Datatype { bytes: 0, times, runs: runs.into() };
        let (pair, two_pairs) =
            (of(1, &[(int, 1), (double, 1)]), of(1, &[(int, 1), (double, 1), (int, 1), (double, 1)]));
        let (ints, bytes) = (of(3, &[(int, 1)]), of(1, &[(0, 1)]));
        let clash =
            |a, m, b, n| Signature { datatype: a, count: m }.clash(Signature { datatype: b, count: n });
        assert_eq!(
            [clash(&pair, 4, &two_pairs, 2), clash(&bytes, 9, &pair, 1), clash(&ints, 0, &pair, 1)],
            [None; 3]
        );
        assert_eq!(clash(&ints, 1, &pair, 1), Some(["MPI_INT", "MPI_DOUBLE"]));
    }
}
