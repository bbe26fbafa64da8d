//! Compares `vali gen`, `vali gen --no-feedback` and AFL++ on three programs from Debian, by coverage against time.
//! It prints the table of `docs/results.md`, and draws the plot.
//!
//! ```sh
//! scripts/setup --suites
//! BUDGET=60 PROGRAMS=hpcc,tree-puzzle cargo bench --bench search
//! ```
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `BUDGET` | The seconds that each tool gets for each program | 300 |
//! | `PROGRAMS` | Some of `ij`, `hpcc` and `tree-puzzle` | All |
//! | `TOOLS` | Some of `vali`, `no-feedback` and `afl`. The others keep their last results for this budget. | All |
//!
//! Builds and results go to `vali-benchmarks` in the user's cache. The programs are linked anew each time, but
//! compiled only once: remove `PROGRAM/vali` there after a change to vali's probes.

mod afl;
mod figures;
mod measurement;
mod process;
mod programs;
mod replay;
mod vali_gen;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use measurement::Comparison;
use process::WORKING_FOLDER;
use programs::{PROGRAMS, Program};
use replay::Replayer;

const CORES: usize = 2;

enum Searcher {
    /// `vali gen` with these options.
    Vali(&'static [&'static str]),
    Afl,
}

struct Tool {
    name: &'static str,
    title: &'static str,
    searcher: Searcher,
}

const TOOLS: [Tool; 3] = [
    Tool { name: "vali", title: "vali gen", searcher: Searcher::Vali(&[]) },
    Tool {
        name: "no-feedback",
        title: "vali gen --no-feedback",
        searcher: Searcher::Vali(&["--no-feedback"]),
    },
    Tool { name: "afl", title: "AFL++", searcher: Searcher::Afl },
];

/// Those of `names` that an environment variable lists, or all if it is not set.
fn chosen(variable: &str, names: &[&str]) -> Result<Vec<String>> {
    let list = env::var(variable).unwrap_or_else(|_| names.join(","));
    let chosen: Vec<String> = list.split(',').map(|name| name.trim().into()).collect();
    for name in &chosen {
        ensure!(names.contains(&name.as_str()), "{variable} has `{name}`, which is none of {names:?}");
    }
    Ok(chosen)
}

/// Keeps this process, and all that it starts, on the same `CORES` cores.
fn pin_to_cores() -> Result<()> {
    let allowed = sched_getaffinity(None)?;
    let mut cores = CpuSet::new();
    for core in (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).take(CORES) {
        cores.set(core);
    }
    ensure!(cores.count() as usize == CORES, "the benchmark needs {CORES} cores");
    Ok(sched_setaffinity(None, &cores)?)
}

fn cache_folder() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("there is no home folder")?;
    ensure!(!cache.starts_with(WORKING_FOLDER), "confined runs could not see a cache in {WORKING_FOLDER}");
    Ok(cache.join("vali-benchmarks"))
}

/// Runs the tools that are named in `tool_names` on one program, and adds the saved results of the others.
fn compare(program: &Program, tool_names: &[String], budget: u32, cache: &Path) -> Result<Comparison> {
    let executable = program.build(cache, "vali")?;
    let stores = tempfile::tempdir_in(cache)?;
    let replayer = Replayer { program, executable: &executable, folder: stores.path() };
    let (seed, total) = replayer.seed_and_total()?;

    let mut tools = Vec::new();
    for tool in &TOOLS {
        let folder = cache.join(format!("results-{budget}")).join(program.name).join(tool.name);
        let saved = folder.join("measurement.json");
        if tool_names.iter().any(|name| name == tool.name) {
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir_all(&folder)?;
            eprintln!("{}: {}", program.name, tool.title);
            let measurement = match tool.searcher {
                Searcher::Vali(options) => vali_gen::measure(program, &executable, &folder, budget, options)?,
                Searcher::Afl => {
                    let campaign = afl::fuzz(program, &program.build(cache, "afl")?, &folder, budget)?;
                    replayer.measure(&campaign, budget)?
                }
            };
            fs::write(&saved, serde_json::to_vec(&measurement)?)?;
            tools.push((tool.title, measurement));
        } else if saved.exists() {
            eprintln!("{}: the results of {} are those of {}", program.name, tool.title, saved.display());
            tools.push((tool.title, serde_json::from_slice(&fs::read(&saved)?)?));
        }
    }
    Ok(Comparison { program: program.name, total, seed, tools })
}

fn main() -> Result<()> {
    // A threaded BLAS would start threads in every run, and they would not survive the fork server of AFL++.
    // SAFETY: this process has no other thread yet.
    unsafe { env::set_var("OPENBLAS_NUM_THREADS", "1") };
    pin_to_cores()?;
    let budget = env::var("BUDGET").map_or(Ok(300), |text| text.parse::<u32>());
    let budget = budget.ok().filter(|seconds| *seconds > 0).context("BUDGET is not a number of seconds")?;
    let program_names = chosen("PROGRAMS", &PROGRAMS.map(|program| program.name))?;
    let tool_names = chosen("TOOLS", &TOOLS.map(|tool| tool.name))?;
    let cache = cache_folder()?;

    let mut comparisons = Vec::new();
    for program in PROGRAMS.iter().filter(|program| program_names.iter().any(|name| name == program.name)) {
        comparisons.push(compare(program, &tool_names, budget, &cache)?);
    }
    let results = cache.join(format!("results-{budget}"));
    let table = figures::table(&comparisons, budget);
    print!("{table}");
    fs::write(results.join("search.md"), table)?;
    figures::plot(&comparisons, budget, &results.join("search.svg"))?;
    eprintln!("Wrote search.md and search.svg to {}", results.display());
    Ok(())
}
