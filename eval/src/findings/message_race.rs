//! `message-race`: two schedules of one input end differently, or print different results.
//!
//! A wildcard with several possible senders is not in itself one, and no single run can show one.

use vali_model::Program;

use super::sites::site;
use super::{Finding, FindingKind};
use crate::{Difference, Run};

/// `results` say what the program did under each schedule, such as "prints 3".
pub fn message_race(program: &Program, run: &Run, difference: &Difference, results: [&str; 2]) -> Finding {
    let Difference { rank, call, sources: [one, other], .. } = difference;
    let message = format!(
        "if rank {rank} takes the message of rank {one} here, {}; if it takes that of rank {other}, {}",
        results[0], results[1]
    );
    Finding::new(
        FindingKind::MessageRace,
        message,
        run,
        Vec::from_iter(call.map(|call| site(program, call, *rank))),
    )
}
