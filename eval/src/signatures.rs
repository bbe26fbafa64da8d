//! Compares what one rank sends with what another expects, by MPI's rules for matching types.

use vali_model::mpi::BASIC_TYPES;
use vali_runtime_shim::trace::{Data, Datatype, Trace};

/// Signatures that agree for so many runs are taken to agree.
const MAX_RUNS: usize = 1_000;
/// `MPI_BYTE` and `MPI_PACKED` come first. They say nothing of what they hold.
const UNTYPED: u32 = 2;

#[derive(Clone, Copy)]
pub struct Signature<'a> {
    datatype: &'a Datatype,
    count: u32,
}

fn name(basic: u32) -> &'static str {
    BASIC_TYPES.get(basic as usize).copied().unwrap_or("an unknown type")
}

impl<'a> Signature<'a> {
    /// `None` if the trace doesn't say, or the count or the type is too large for it.
    pub fn of(trace: &'a Trace, data: Data) -> Option<Self> {
        Some(Signature {
            datatype: trace.datatype(data).filter(|datatype| data.count.max(datatype.bytes) != u32::MAX)?,
            count: data.count,
        })
    }

    pub fn bytes(self) -> u64 {
        u64::from(self.datatype.bytes) * u64::from(self.count)
    }

    fn runs(self) -> impl Iterator<Item = (u32, u128)> {
        let (runs, repeats) = (&self.datatype.runs, u128::from(self.datatype.times) * u128::from(self.count));
        let (factor, rounds) =
            if runs.len() == 1 { (repeats, repeats.min(1)) } else { (1, repeats.min(MAX_RUNS as u128)) };
        (0..rounds)
            .flat_map(move |_| runs.iter().map(move |(basic, count)| (*basic, u128::from(*count) * factor)))
    }

    /// The first basic types at which the two differ, as far as the shorter goes.
    pub fn clash(self, other: Signature) -> Option<[&'static str; 2]> {
        let (mut ours, mut theirs) = (self.runs(), other.runs());
        let (mut own, mut their) = (ours.next()?, theirs.next()?);
        for _ in 0..MAX_RUNS {
            if own.0.min(their.0) < UNTYPED {
                return None;
            }
            if own.0 != their.0 {
                return Some([name(own.0), name(their.0)]);
            }
            let shared = own.1.min(their.1);
            own = if own.1 > shared { (own.0, own.1 - shared) } else { ours.next()? };
            their = if their.1 > shared { (their.0, their.1 - shared) } else { theirs.next()? };
        }
        None
    }
}

impl std::fmt::Display for Signature<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.datatype.runs.len(), self.runs().next()) {
            (1, Some((basic, count))) => write!(f, "{count} {}", name(basic)),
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
