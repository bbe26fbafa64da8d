//! Tells a fault in the function from one in the arguments that vali made up for it.

use anyhow::Result;
use vali_eval::{Finding, FindingKind, findings};

use super::oracle::stress;
use super::oracle::{self, RecordedCase};
use super::plan::{Plan, Purpose};
use super::run::case::Case;
use super::run::case_runner::{CaseResult, CaseRunner};
use super::run::case_space::neighbours;
use super::search::Found;
use vali_analyze::{PatternMatch, Severity};

/// How many of a function's cases run under ThreadSanitizer.
const MAX_RACED: usize = 8;
/// How many cases around a failing one are tried before it is believed.
const MAX_NEAR: usize = 40;

/// A finding, and the test that fails while it is there.
pub struct Bug {
    pub finding: Finding,
    pub recorded: RecordedCase,
}

fn has_peers(plan: &Plan) -> bool {
    plan.inputs.iter().any(|input| input.purpose == Purpose::Peer)
}

/// Whether every rank may call it, rather than it being one side of an exchange.
fn is_whole_exchange(plan: &Plan) -> bool {
    let calls = Vec::from_iter(plan.usage.calls.iter().filter_map(|name| vali_model::mpi::function(name)));
    let (sends, receives) = (calls.iter().any(|own| own.sends()), calls.iter().any(|own| own.receives()));
    sends == receives && (plan.usage.asks_rank || plan.is_given_rank || has_peers(plan))
}

fn is_bug(
    runner: &CaseRunner,
    found: &Found,
    tried: &CaseResult,
    finding: &Finding,
    pattern_matches: &[PatternMatch],
) -> bool {
    let (plan, case) = (&runner.plans[tried.case.plan], &tried.case);
    let is_named = pattern_matches.iter().any(|pattern_match| {
        pattern_match.severity == Severity::High
            && finding.sites.iter().any(|site| site.line == pattern_match.line)
    });
    // A value that differs between ranks may break a promise that all callers keep.
    let is_shared = |(input, choice): (&super::plan::InputParameter, &usize)| {
        *choice == 0 || input.purpose == Purpose::Peer || !input.differs_by_rank(*choice)
    };
    let is_plain = plan.inputs.iter().zip(&case.choices).all(is_shared);
    let is_first_peer = plan
        .inputs
        .iter()
        .zip(&case.choices)
        .all(|(input, choice)| input.purpose != Purpose::Peer || *choice == 0);
    let reaches = |own: &&CaseResult| {
        let at_fault = |target: &&super::run::coverage_goals::Target| {
            target.criterion == "lines" && finding.sites.iter().any(|site| site.line == target.line)
        };
        let communicates = own.readings.iter().any(|reading| reading.messages_sent > 0) || !has_peers(plan);
        own.case.ranks > 1
            && communicates
            && runner.targets.iter().filter(at_fault).all(|target| own.hits.contains(&target.id))
    };
    let never_works = !found.valid().any(|own| reaches(&own));
    let works_in_another_order =
        found.valid().any(|own| Case { order: case.order.clone(), ..own.case.clone() } == *case);
    let is_typical = case.choices.iter().all(|choice| *choice == 0);
    // A list of peers that vali made up may be no topology at all, so the analyzer must agree.
    let has_topology = plan.inputs.iter().any(|input| input.purpose == Purpose::Peer && input.is_element);
    match finding.kind {
        _ if finding.sites.is_empty() || has_topology && !is_named => false,
        _ if works_in_another_order && !case.order.is_empty() => finding.kind != FindingKind::Timeout,
        FindingKind::PotentialDeadlock => case.ranks > 1 && is_plain && (!has_peers(plan) || never_works),
        FindingKind::RequestLeak => !plan.shares_handles && is_plain && is_first_peer,
        FindingKind::BufferInFlight | FindingKind::TypeMismatch => is_typical,
        FindingKind::Deadlock
        | FindingKind::CollectiveMismatch
        | FindingKind::Truncation
        | FindingKind::UnreceivedMessage => {
            case.ranks > 1
                && is_plain
                && is_first_peer
                && is_whole_exchange(plan)
                && (is_named || never_works && is_typical)
        }
        _ => false,
    }
}

/// Runs the cases that differ from a failing one in a peer or in what decides a condition.
fn look_around(runner: &mut CaseRunner, found: &mut Found, case: &Case) -> Result<()> {
    let inputs = runner.plans[case.plan].inputs.clone();
    let steers =
        |input: usize| inputs[input].purpose == Purpose::Peer || !inputs[input].decided_lines.is_empty();
    let near = neighbours(runner, case).into_iter().filter(|(input, _)| input.is_none_or(steers));
    for (_, other) in near.take(MAX_NEAR) {
        if found.tried.iter().all(|own| Case { order: String::new(), ..own.case.clone() } != other) {
            found.tried.push(runner.measure(&other)?);
        }
    }
    Ok(())
}

/// One bug of each kind among the runs that failed.
pub fn in_messages(
    runner: &mut CaseRunner,
    found: &mut Found,
    pattern_matches: &[PatternMatch],
) -> Result<Vec<Bug>> {
    let mut bugs = Vec::<Bug>::new();
    for tried in found.tried.clone() {
        let Some(finding) =
            tried.findings.first().filter(|own| bugs.iter().all(|bug| bug.finding.kind != own.kind))
        else {
            continue;
        };
        // A search that was cut short may have missed the inputs that work.
        if is_bug(runner, found, &tried, finding, pattern_matches) {
            look_around(runner, found, &tried.case)?;
            bugs.extend(
                is_bug(runner, found, &tried, finding, pattern_matches)
                    .then(|| Bug { finding: finding.clone(), recorded: RecordedCase::unrecorded(&tried) }),
            );
        }
    }
    Ok(bugs)
}

/// A value on the rank of a wildcard receive that depends on which message it takes.
pub fn in_arrivals(runner: &mut CaseRunner, tried: &CaseResult) -> Result<Option<Bug>> {
    let Some(other) = oracle::other_order(runner, tried)? else { return Ok(None) };
    let (Some(one), Some(two)) = (oracle::record(runner, tried)?, oracle::record(runner, &other)?) else {
        return Ok(None);
    };
    let Some(difference) = tried.choices.first_difference(&other.choices) else { return Ok(None) };
    let rank = difference.rank.0 as usize;
    let is_steady =
        |index: &usize| two.expected.values.get(index).is_some_and(|values| values[rank].is_some());
    let differs = one
        .expected
        .differences(&other.readings)
        .into_iter()
        .find(|(index, own)| *own == rank && is_steady(index));
    let Some((index, _)) = differs else { return Ok(None) };
    let says = |recorded: &RecordedCase| {
        let value = recorded.expected.values[&index][rank]
            .as_ref()
            .map(super::emit::assertions::brief)
            .unwrap_or_default();
        format!("`{}` is {value}", runner.plans[tried.case.plan].observations[index].expression)
    };
    let finding = findings::message_race(
        runner.goals.program(),
        &Default::default(),
        &difference,
        [&says(&one), &says(&two)],
    );
    let mut recorded =
        RecordedCase { orders: vec![tried.case.order.clone(), other.case.order], rounds: 2, ..one };
    recorded.expected.sent = None;
    recorded.expected.values.retain(|own, _| *own == index);
    recorded
        .expected
        .values
        .values_mut()
        .flat_map(|values| values.iter_mut().enumerate())
        .filter(|(own, _)| *own != rank)
        .for_each(|(_, value)| *value = None);
    Ok(Some(Bug { finding, recorded }))
}

pub enum Races {
    None,
    Found(Box<Bug>),
    /// ThreadSanitizer doesn't work.
    Unknown,
}

/// Drops those of `cases` that race only because an index occurs twice in an array that vali made up.
pub fn in_threads(runner: &mut CaseRunner, cases: &mut Vec<CaseResult>) -> Result<Races> {
    for position in (0..cases.len().min(MAX_RACED))
        .filter(|position| cases[*position].case.threads > 0)
        .collect::<Vec<_>>()
    {
        let tried = &mut cases[position];
        let Some(races) = runner.races(&Case { threads: 4, ..tried.case.clone() })? else {
            return Ok(Races::Unknown);
        };
        let Some(finding) = races.into_iter().next() else { continue };
        if position > 0 && runner.plans[tried.case.plan].has_index_array() {
            tried.fault = Some("has a data race".into());
        } else if let Some(recorded) = stress::record(runner, tried, true)? {
            return Ok(Races::Found(Bug { finding, recorded }.into()));
        }
    }
    cases.retain(|tried| tried.fault.is_none());
    Ok(Races::None)
}
