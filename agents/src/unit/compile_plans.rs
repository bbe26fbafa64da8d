//! Makes the plans for a function, and keeps those that compile and link.

use std::path::PathBuf;

use anyhow::Result;
use vali_model::interface::Form;

use super::build::harness::Main;
use super::build::link_dependencies;
use super::driver;
use super::file_context::{FileUnderTest, Function};
use super::infer::Code;
use super::plan::{self, Plan, Style, Subject};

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
pub struct Drafted {
    pub plans: Vec<Plan>,
    pub file: PathBuf,
}

/// How the first plans fared with the compiler.
#[derive(Default)]
pub struct Attempts {
    pub first: usize,
    pub compiled: usize,
    pub errors: Vec<String>,
}

/// The error says why there are none.
fn plans(tested_file: &FileUnderTest, function: Function) -> Result<Vec<Plan>, String> {
    let (parsed, callable) = (tested_file.parsed(), function.callable);
    match callable {
        _ if callable.name == "main" => return Err("it is a whole program; see `vali gen -- PROGRAM`".into()),
        _ if callable.is_hidden => return Err("it is not public".into()),
        _ if callable.is_variadic => return Err("it takes any number of arguments".into()),
        _ if callable.form == Form::Destructor => {
            return Err("it is a destructor, which runs in its class's other tests".into());
        }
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
            Style { is_roomy: true, ..styles[0] },
        ];
        for style in styles.iter().chain(spare.iter().filter(|_| index == 0)) {
            match Plan::new(subject, arguments, *style) {
                Ok(own)
                    if plans.iter().any(|other| {
                        (&other.setup, &other.call, &other.teardown) == (&own.setup, &own.call, &own.teardown)
                    }) => {}
                Ok(own) => match (own.usage.calls_any(&LIFECYCLE), own.usage.calls_any(&HARMFUL)) {
                    (Some(name), _) => {
                        _ = refusal.get_or_insert(format!("it calls {name}, which a test does itself"))
                    }
                    (_, Some(name)) => {
                        _ = refusal.get_or_insert(format!(
                            "it calls `{name}`, which is not safe with made-up arguments"
                        ))
                    }
                    _ => plans.push(own),
                },
                Err(reason) => _ = refusal.get_or_insert(reason),
            }
        }
    }
    if plans.is_empty() { Err(refusal.unwrap_or_default()) } else { Ok(plans) }
}

/// Drops the plans and observations that the compiler refuses.
fn compile(
    tested_file: &mut FileUnderTest,
    mut plans: Vec<Plan>,
    attempts: &mut Attempts,
) -> Result<Result<Drafted, String>> {
    *attempts = Attempts { first: plans.len(), compiled: plans.len(), errors: Vec::new() };
    let mut is_whole = vec![true; plans.len()];
    loop {
        let file = tested_file
            .build_cache
            .file("driver.cpp", driver::text(tested_file.preamble, &plans).as_bytes())?;
        let refusal = match tested_file.complete(&file, Main::Driver)? {
            Ok(_) => return Ok(Ok(Drafted { plans, file })),
            Err(refusal) => refusal,
        };
        attempts.errors.push(refusal.first());
        let mut marks = refusal.marks(driver::MARK);
        // A template's instance may be refused at the end of the file, with no word of who asked for it.
        if marks.is_empty() && !refusal.is_link && plans.len() > 1 {
            marks.insert(vec![plans.len() - 1]);
        }
        for mark in marks.iter().rev().filter(|mark| mark[0] < is_whole.len()).collect::<Vec<_>>() {
            attempts.compiled -= usize::from(std::mem::take(&mut is_whole[mark[0]]));
            match mark[..] {
                [plan, observation] if observation < plans[plan].observations.len() => {
                    _ = plans[plan].observations.remove(observation)
                }
                [plan, ..] => _ = (plans.remove(plan), is_whole.remove(plan)),
                [] => {}
            }
        }
        if marks.is_empty() || plans.is_empty() {
            attempts.compiled = 0;
            return Ok(Err(match link_dependencies::missing(&refusal) {
                Some(symbol) => format!(
                    "it needs `{symbol}`, which none of the other files defines; name its library after `--`"
                ),
                None if refusal.is_link => format!("it doesn't link: {}", refusal.first()),
                None => format!("no call of it compiles: {}", refusal.first()),
            }));
        }
    }
}

/// The inner error says why the function can't be called.
pub fn draft(
    tested_file: &mut FileUnderTest,
    function: Function,
    attempts: &mut Attempts,
) -> Result<Result<Drafted, String>> {
    loop {
        let drafted = match plans(tested_file, function) {
            Ok(plans) => compile(tested_file, plans, attempts)?,
            Err(reason) => Err(reason),
        };
        // What the newly linked functions do with their arguments changes the plans.
        if drafted.is_err() || !tested_file.read_others() {
            return Ok(drafted);
        }
    }
}
