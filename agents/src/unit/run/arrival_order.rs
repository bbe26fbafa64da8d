//! A schedule as the text that tests and recipes hold, and that the harness's `vali::Arrivals` takes.
//!
//! In `0: 2 * 1; 3: 0`, the wildcards of rank 0 take a message from rank 2, then from any rank, then from
//! rank 1. The first wildcard of rank 3 takes one from rank 0.

use vali_eval::Schedule;
use vali_model::Rank;

pub fn order_of(schedule: &Schedule) -> String {
    let sender = |choice: &Option<Rank>| choice.map_or(" *".into(), |source| format!(" {source}"));
    let part = |(rank, choices): (Rank, &[Option<Rank>])| {
        format!("{rank}:{}", choices.iter().map(sender).collect::<String>())
    };
    schedule.ranks().map(part).collect::<Vec<_>>().join("; ")
}

/// It is `None` if the text is no arrival order.
pub fn schedule_of(order: &str) -> Option<Schedule> {
    let rank = |word: &str| Some(Rank(word.trim().parse::<u16>().ok()?.into()));
    let mut schedule = Schedule::default();
    for part in order.split(';').filter(|part| !part.trim().is_empty()) {
        let (receiver, senders) = part.split_once(':')?;
        for (wildcard, sender) in senders.split_whitespace().enumerate() {
            if sender != "*" {
                schedule.force(rank(receiver)?, wildcard, rank(sender)?);
            }
        }
    }
    Some(schedule)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_reads_back_as_it_was_written_and_other_text_is_refused() {
        for order in ["", "0: 2 * 1; 3: 0"] {
            assert_eq!(order_of(&schedule_of(order).unwrap()), order);
        }
        assert_eq!([schedule_of("2 1"), schedule_of("0: one")], [None, None]);
    }
}
