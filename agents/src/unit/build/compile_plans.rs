//! Makes the plans for a function, and keeps those that compile and link.

use std::path::PathBuf;

use anyhow::Result;
use vali_model::interface::Form;

use super::driver;
use super::file_under_test::{FileUnderTest, FunctionUnderTest};
use super::harness::Main;
use super::link_dependencies;
use super::skip_reason::SkipReason;
use crate::unit::infer::Code;
use crate::unit::plan::{self, Plan, Style, Subject};

/// A test starts and ends MPI itself.
const LIFECYCLE: [&str; 3] = ["MPI_Init", "MPI_Init_thread", "MPI_Finalize"];
/// With arguments that vali makes up, these could do harm outside the scratch folder.
const HARMFUL: [&str; 24] = [
    "system",
    "popen",
    "execl",
    "execlp",
    "execle",
    "execv",
    "execvp",
    "execve",
    "posix_spawn",
    "posix_spawnp",
    "kill",
    "killpg",
    "socket",
    "connect",
    "unlink",
    "unlinkat",
    "remove",
    "remove_all",
    "rmdir",
    "rename",
    "chmod",
    "chown",
    "truncate",
    "MPI_Comm_spawn",
];

/// Plans that compile together, in `file`.
pub struct CompiledPlans {
    pub plans: Vec<Plan>,
    pub file: PathBuf,
}

/// How the first plans fared with the compiler.
#[derive(Default)]
pub struct CompileStats {
    pub candidates: usize,
    pub compiled: usize,
    pub errors: Vec<String>,
}

/// The error says why there are none.
fn plans(tested_file: &FileUnderTest, function: FunctionUnderTest) -> Result<Vec<Plan>, SkipReason> {
    let (parsed, callable) = (tested_file.parsed(), function.callable);
    match callable {
        _ if callable.name == "main" => return Err(SkipReason::IsMain),
        _ if callable.is_hidden => return Err(SkipReason::NotPublic),
        _ if callable.is_variadic => return Err(SkipReason::Variadic),
        _ if callable.form == Form::Destructor => return Err(SkipReason::Destructor),
        _ => {}
    }
    let code = Code::new(&Vec::from_iter([parsed].into_iter().chain(&tested_file.others)));
    let names =
        parsed.interface.functions.values().map(|own| &own.name).chain(parsed.interface.globals.keys());
    let names = std::collections::HashSet::<&str>::from_iter(
        names.map(String::as_str).filter(|name| tested_file.preamble.can_name(name)),
    );
    let subject = Subject {
        callable,
        interface: &parsed.interface,
        code: &code,
        can_name: &|name| names.contains(name),
    };
    let (mut plans, mut refusal) = (Vec::<Plan>::new(), None);
    for (index, arguments) in plan::instances(subject).iter().enumerate() {
        let styles = plan::styles(subject);
        let spare = [
            Style { frees_nothing: true, ..styles[0] },
            Style { frees_nothing: true, uses_makers: true, ..styles[0] },
            Style { leaves_globals: true, ..styles[0] },
            Style { has_spare_capacity: true, ..styles[0] },
        ];
        for style in styles.iter().chain(spare.iter().filter(|_| index == 0)) {
            match Plan::new(subject, arguments, *style) {
                Ok(own)
                    if plans.iter().any(|other| {
                        (&other.setup, &other.call, &other.teardown) == (&own.setup, &own.call, &own.teardown)
                    }) => {}
                Ok(own) => match (own.usage.calls_any(&LIFECYCLE), own.usage.calls_any(&HARMFUL)) {
                    (Some(name), _) => _ = refusal.get_or_insert(SkipReason::StartsOrEndsMpi(name.into())),
                    (_, Some(name)) => _ = refusal.get_or_insert(SkipReason::CallsHarmful(name.into())),
                    _ => plans.push(own),
                },
                Err(parameter) => _ = refusal.get_or_insert(SkipReason::Parameter(parameter)),
            }
        }
    }
    match refusal {
        Some(reason) if plans.is_empty() => Err(reason),
        _ => Ok(plans),
    }
}

/// Drops the plans and observations that the compiler refuses.
fn compile(
    tested_file: &mut FileUnderTest,
    mut plans: Vec<Plan>,
    compile_stats: &mut CompileStats,
) -> Result<Result<CompiledPlans, SkipReason>> {
    *compile_stats = CompileStats { candidates: plans.len(), compiled: plans.len(), errors: Vec::new() };
    let mut is_whole = vec![true; plans.len()];
    loop {
        let file = tested_file.write_driver(&plans)?;
        let refusal = match tested_file.link_with_dependencies(&file, Main::Driver)? {
            Ok(_) => return Ok(Ok(CompiledPlans { plans, file })),
            Err(refusal) => refusal,
        };
        compile_stats.errors.push(refusal.summary());
        let mut marks = refusal.marks(driver::MARK);
        // A template's instance may be refused at the end of the file, with no word of who asked for it.
        if marks.is_empty() && !refusal.is_link && plans.len() > 1 {
            marks.insert(vec![plans.len() - 1]);
        }
        for mark in marks.iter().rev().filter(|mark| mark[0] < is_whole.len()).collect::<Vec<_>>() {
            compile_stats.compiled -= usize::from(std::mem::take(&mut is_whole[mark[0]]));
            match mark[..] {
                [plan, observation] if observation < plans[plan].observations.len() => {
                    _ = plans[plan].observations.remove(observation)
                }
                [plan, ..] => _ = (plans.remove(plan), is_whole.remove(plan)),
                [] => {}
            }
        }
        if marks.is_empty() || plans.is_empty() {
            compile_stats.compiled = 0;
            return Ok(Err(match link_dependencies::missing(&refusal) {
                Some(symbol) => SkipReason::MissingSymbol(symbol),
                None if refusal.is_link => SkipReason::DoesNotLink(refusal.summary()),
                None => SkipReason::DoesNotCompile(refusal.summary()),
            }));
        }
    }
}

/// The inner error says why the function can't be called.
pub fn plan_and_compile(
    tested_file: &mut FileUnderTest,
    function: FunctionUnderTest,
    compile_stats: &mut CompileStats,
) -> Result<Result<CompiledPlans, SkipReason>> {
    loop {
        let compiled = match plans(tested_file, function) {
            Ok(plans) => compile(tested_file, plans, compile_stats)?,
            Err(reason) => Err(reason),
        };
        // What the newly linked functions do with their arguments changes the plans.
        if compiled.is_err() || !tested_file.parse_dependencies() {
            return Ok(compiled);
        }
    }
}
