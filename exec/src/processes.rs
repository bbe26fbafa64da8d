//! Ends everything that a job started.
//!
//! MPICH gives each rank a session of its own, so a process group would miss them. Instead vali adopts
//! orphans, which keeps every process of the job among its descendants. Where jobs run side by side, an
//! orphan is told by its process group, or by the run's folder in its environment.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{self, Pid, Signal, WaitOptions};
use vali_runtime_shim::format::env;

use crate::{cleanup, locked};

/// How long a launcher gets to clean up after itself.
const GRACE: Duration = Duration::from_secs(2);
/// A process that is stuck in the kernel can't be killed, and must not hold vali up for ever.
const PATIENCE: Duration = Duration::from_secs(10);

/// The leader of each job that is running, with its run's folder.
static JOBS: Mutex<Vec<(Pid, PathBuf)>> = Mutex::new(Vec::new());

pub struct Family {
    leader: Pid,
    /// It has left vali's process group, so the children that are still there are vali's own helpers.
    is_apart: bool,
    /// Children that vali had before the job, from whoever executed it. They are not its to end.
    strangers: HashSet<i32>,
}

/// The children of each process.
fn children() -> HashMap<i32, Vec<i32>> {
    let mut children = HashMap::<i32, Vec<i32>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let family = || {
            let pid: i32 = entry.file_name().to_str()?.parse().ok()?;
            let stat = String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?).into_owned();
            Some((stat.rsplit(") ").next()?.split(' ').nth(1)?.parse().ok()?, pid))
        };
        if let Some((parent, pid)) = family() {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

/// In bytes; 0 once the process is gone.
pub fn resident_memory(pid: u32) -> u64 {
    let statm = fs::read_to_string(format!("/proc/{pid}/statm")).unwrap_or_default();
    statm.split(' ').nth(1).and_then(|pages| pages.parse::<u64>().ok()).unwrap_or(0)
        * rustix::param::page_size() as u64
}

/// A zombie is not.
pub fn is_alive(pid: u32) -> bool {
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    String::from_utf8_lossy(&stat)
        .rsplit(") ")
        .next()
        .is_some_and(|rest| rest.starts_with(['R', 'S', 'D', 'T', 't']))
}

/// Whether it is on this host, and records in `folder`. A rank elsewhere may have the id of any process here.
pub fn records_in(pid: u32, folder: &Path) -> bool {
    has_variable(pid, env::RUN, folder.as_os_str())
}

fn has_variable(pid: u32, name: &str, value: &OsStr) -> bool {
    let wanted = [name.as_bytes(), b"=", value.as_bytes()].concat();
    let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    variables.split(|byte| *byte == 0).any(|variable| variable == wanted)
}

/// `roots`, followed by their descendants.
fn with_descendants(mut roots: Vec<i32>, mut children: HashMap<i32, Vec<i32>>) -> Vec<Pid> {
    let mut next = 0;
    while let Some(pid) = roots.get(next).copied() {
        roots.extend(children.remove(&pid).into_iter().flatten());
        next += 1;
    }
    roots.into_iter().filter_map(Pid::from_raw).collect()
}

/// Ends every process that has this variable, and its descendants. They get time to end their ranks on other hosts.
pub fn end_all_with(name: &str, value: &OsStr) {
    let start = Instant::now();
    // A descendant without the variable is remembered, since it can't be found once its parent has ended.
    let mut known = HashSet::<Pid>::new();
    while start.elapsed() < PATIENCE {
        let children = children();
        let is_root = |pid: &i32| {
            Pid::from_raw(*pid).is_some_and(|pid| known.contains(&pid))
                || has_variable(*pid as u32, name, value)
        };
        let roots = children.values().flatten().copied().filter(is_root).collect();
        let mut members = HashSet::<Pid>::from_iter(with_descendants(roots, children));
        members.retain(|pid| is_alive(pid.as_raw_pid() as u32));
        if members.is_empty() {
            return;
        }
        for pid in &members {
            if start.elapsed() > GRACE {
                let _ = process::kill_process(*pid, Signal::KILL);
            } else if !known.contains(pid) {
                let _ = process::kill_process(*pid, Signal::TERM);
            }
        }
        known = members;
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn threads(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Whether a thread sleeps until another wakes it, as in a lock, a barrier or a join.
pub fn is_parked(pid: u32, thread: u32) -> bool {
    let call = fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")).unwrap_or_default();
    // The fourth argument of a futex is its time-out.
    matches!(Vec::from_iter(call.split(' '))[..], [number, _, _, _, "0x0", ..] if number.parse() == Ok(libc::SYS_futex))
}

impl Family {
    /// Starts the job that records in `folder`. Only one that `is_apart` may run beside other processes of vali's.
    pub fn start(command: &mut Command, folder: &Path, is_apart: bool) -> Result<(Family, Child)> {
        cleanup::adopt_job(command)?;
        let own = process::getpid();
        let _ = process::set_child_subreaper(Some(own));
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?)) };
        if is_apart {
            command.process_group(0);
        }
        let strangers = children().remove(&own.as_raw_pid()).into_iter().flatten().collect();
        let mut jobs = locked(&JOBS);
        let child =
            command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let leader = Pid::from_child(&child);
        jobs.push((leader, folder.into()));
        Ok((Family { leader, is_apart, strangers }, child))
    }

    /// Of a child of vali's. An orphan that shows no sign of another job is this one's.
    fn owns(&self, pid: Pid) -> bool {
        let jobs = locked(&JOBS);
        let Ok(group) = process::getpgid(Some(pid)) else { return false };
        let is_others = |(leader, folder): &(Pid, PathBuf)| {
            *leader != self.leader
                && ([pid, group].contains(leader) || records_in(pid.as_raw_pid() as u32, folder))
        };
        !self.strangers.contains(&pid.as_raw_pid())
            && (!self.is_apart || group != process::getpgrp())
            && !jobs.iter().any(is_others)
    }

    fn members(&self) -> Vec<Pid> {
        let mut children = children();
        let mut members = children.remove(&process::getpid().as_raw_pid()).unwrap_or_default();
        members.retain(|pid| Pid::from_raw(*pid).is_some_and(|pid| self.owns(pid)));
        with_descendants(members, children)
    }

    /// Kills those of `pids` that are members.
    pub fn kill(&self, pids: &[u32]) {
        let own = self.members().into_iter().filter(|pid| pids.contains(&(pid.as_raw_pid() as u32)));
        own.for_each(|pid| _ = process::kill_process(pid, Signal::KILL));
    }

    /// Asks all to stop, and kills those that don't in time. With `gently` false there is no asking.
    pub fn end(&self, leader: &mut Child, gently: bool) {
        let (start, mut asked) = (Instant::now(), !gently);
        while start.elapsed() < PATIENCE {
            let _ = leader.try_wait();
            let members = self.members();
            if members.is_empty() {
                break;
            }
            let signal = if !gently || start.elapsed() > GRACE {
                Some(Signal::KILL)
            } else {
                (!asked).then_some(Signal::TERM)
            };
            asked = true;
            // A rank that saw another die would move on, and its trace would no longer show the standstill.
            if signal == Some(Signal::KILL) {
                members.iter().for_each(|pid| _ = process::kill_process(*pid, Signal::STOP));
            }
            for pid in members {
                signal.into_iter().for_each(|signal| _ = process::kill_process(pid, signal));
                if pid != self.leader {
                    let _ = process::waitpid(Some(pid), WaitOptions::NOHANG);
                }
            }
            std::thread::sleep(Duration::from_millis(3));
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        locked(&JOBS).retain(|(leader, _)| *leader != self.leader);
    }
}
