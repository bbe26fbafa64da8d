//! Runs two instances of AFL++, and reads the inputs that they kept.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::process::{WORKING_FOLDER, confined};
use crate::programs::{Input, Program};

/// The name and the options of each instance. The first solves comparisons, also of numbers that are written as text,
/// and has the short time-out that AFL++ derives from the seed. The second leaves slower inputs time to end.
const INSTANCES: [(&str, &[&str]); 2] =
    [("first", &["-M", "first", "-c", "0", "-l", "2AT"]), ("second", &["-S", "second", "-t", "500"])];

const SETTINGS: [(&str, &str); 6] = [
    ("AFL_NO_UI", "1"),
    // The benchmark has already chosen the cores, and changes no setting of the machine.
    ("AFL_NO_AFFINITY", "1"),
    ("AFL_SKIP_CPUFREQ", "1"),
    ("AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES", "1"),
    // These two suit a short campaign: fewer runs to calibrate an input, and the shortest time between exchanges.
    ("AFL_FAST_CAL", "1"),
    ("AFL_SYNC_TIME", "1"),
];

/// An input that AFL++ kept.
pub struct Entry {
    pub path: PathBuf,
    /// When it was found.
    pub seconds: f64,
}

pub struct Campaign {
    /// The distinct inputs of both queues, the earliest first.
    pub queue: Vec<Entry>,
    pub runs: u64,
    pub wall_seconds: f64,
}

/// Fuzzes for `budget` seconds. The empty `folder` gets the queues and the logs.
pub fn fuzz(program: &Program, executable: &Path, folder: &Path, budget: u32) -> Result<Campaign> {
    let working_folder = Path::new(WORKING_FOLDER);
    let seeds = folder.join("seeds");
    let findings = folder.join("findings");
    fs::create_dir(&seeds)?;
    fs::create_dir(&findings)?;
    fs::write(seeds.join("seed"), program.seed()?)?;
    // The compiler adds a string to the dictionary once for each comparison with it.
    let strings = fs::read_to_string(executable.with_file_name("dictionary"))?;
    let dictionary = folder.join("dictionary");
    fs::write(&dictionary, Vec::from_iter(BTreeSet::from_iter(strings.lines())).join("\n"))?;

    let start = Instant::now();
    let mut instances = Vec::new();
    for (name, options) in INSTANCES {
        let mut command = confined(program, &findings, None);
        command.arg("afl-fuzz").args(options).args(["-V", &budget.to_string()]).envs(SETTINGS);
        command.arg("-i").arg(&seeds).arg("-o").arg(&findings).arg("-x").arg(&dictionary);
        match program.input {
            Input::Arguments => {
                let file = working_folder.join("arguments");
                command.arg("-f").arg(&file).env("ARGUMENTS_FILE", &file)
            }
            Input::File(name) => command.arg("-f").arg(working_folder.join(name)),
            Input::Stdin(_) => &mut command,
        };
        command.arg("--").arg(executable).args(program.arguments);
        let log_path = folder.join(format!("{name}.log"));
        let log = fs::File::create(&log_path)?;
        instances.push((command.stdout(log.try_clone()?).stderr(log).spawn()?, log_path));
    }
    for (mut instance, log) in instances {
        ensure!(instance.wait()?.success(), "afl-fuzz failed; see {}", log.display());
    }
    let wall_seconds = start.elapsed().as_secs_f64();

    let mut queue = Vec::new();
    let mut runs = 0;
    for (name, _) in INSTANCES {
        queue.extend(read_queue(&findings.join(name).join("queue"))?);
        runs += read_runs(&findings.join(name).join("fuzzer_stats"))?;
    }
    Ok(Campaign { queue: distinct(queue)?, runs, wall_seconds })
}

/// The entries that one instance found. Their names are like `id:000007,src:000001,time:1520,execs:800,op:havoc`.
fn read_queue(folder: &Path) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        let name = file.file_name().to_string_lossy().into_owned();
        // A copy from the other instance has no time, and counts in that instance's queue.
        if let Some(milliseconds) = name.split(',').find_map(|field| field.strip_prefix("time:")) {
            entries.push(Entry { path: file.path(), seconds: milliseconds.parse::<f64>()? / 1000.0 });
        }
    }
    Ok(entries)
}

fn read_runs(statistics: &Path) -> Result<u64> {
    let text = fs::read_to_string(statistics)?;
    let value = text.lines().find_map(|line| line.strip_prefix("execs_done")?.split(':').nth(1));
    Ok(value.with_context(|| format!("{} has no execs_done", statistics.display()))?.trim().parse()?)
}

/// Sorts entries by time, and keeps the first of those that have the same contents.
fn distinct(mut entries: Vec<Entry>) -> Result<Vec<Entry>> {
    entries.sort_by(|left, right| left.seconds.total_cmp(&right.seconds));
    let mut seen = HashSet::new();
    let mut kept = Vec::new();
    for entry in entries {
        if seen.insert(fs::read(&entry.path)?) {
            kept.push(entry);
        }
    }
    Ok(kept)
}
