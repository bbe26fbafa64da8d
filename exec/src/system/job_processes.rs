//! Starts a job's command, and later ends every process that the command has started.
//!
//! MPICH gives each rank a session of its own, so a process group would miss them. Instead vali adopts
//! orphans (it is a subreaper), which keeps every process of the job among its descendants. Where jobs run
//! side by side, an orphan's process group, or the run's folder in its environment, tells which job it
//! belongs to.

use std::collections::HashSet;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{self, Pid, Signal, WaitOptions};
use tracing::debug;

use super::cleanup_process;
use super::commands::command_line;
use super::files::log_failure;
use super::locks::locked;
use super::processes::{GRACE_PERIOD, KILL_TIMEOUT, child_lister, records_in, with_descendants};

/// The leader of each job that is running, with its run's folder.
static JOBS: Mutex<Vec<(Pid, PathBuf)>> = Mutex::new(Vec::new());

/// All processes on this host that descend from one command, its *leader*.
pub struct JobProcesses {
    leader: Pid,
    /// The job has left vali's process group, so the children that are still in that group are vali's other
    /// commands.
    has_separate_group: bool,
    /// The children that vali had before the job, even from whoever executed it. The job must not end them.
    earlier_children: HashSet<i32>,
}

impl JobProcesses {
    /// Starts the job that records in `folder`. Only a job that `has_separate_group` may run while vali
    /// starts other commands, such as compilers.
    pub fn start(
        command: &mut Command,
        folder: &Path,
        has_separate_group: bool,
    ) -> Result<(JobProcesses, Child)> {
        cleanup_process::adopt_job(command)?;
        let vali = process::getpid();
        log_failure(process::set_child_subreaper(Some(vali)), "a job's orphaned processes can't be ended");
        if has_separate_group {
            command.process_group(0);
        }
        let earlier_children = HashSet::from_iter(child_lister()(vali.as_raw_pid()));
        debug!("starting the job that records in {}: {}", folder.display(), command_line(command));
        let mut jobs = locked(&JOBS);
        let child =
            command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let leader = Pid::from_child(&child);
        jobs.push((leader, folder.into()));
        Ok((JobProcesses { leader, has_separate_group, earlier_children }, child))
    }

    /// Whether this child of vali's belongs to the job. An orphan that shows no sign of another job counts as
    /// this job's.
    fn owns(&self, pid: Pid) -> bool {
        let jobs = locked(&JOBS);
        let Ok(group) = process::getpgid(Some(pid)) else { return false };
        let other_jobs = || jobs.iter().filter(|(leader, _)| *leader != self.leader);
        !self.earlier_children.contains(&pid.as_raw_pid())
            && (!self.has_separate_group || group != process::getpgrp())
            && !other_jobs().any(|(leader, _)| [pid, group].contains(leader))
            && !other_jobs().any(|(_, folder)| records_in(pid.as_raw_pid() as u32, folder))
    }

    /// The job's processes at this moment.
    fn members(&self) -> Vec<Pid> {
        let mut children_of = child_lister();
        let mut members = children_of(process::getpid().as_raw_pid());
        members.retain(|pid| Pid::from_raw(*pid).is_some_and(|pid| self.owns(pid)));
        with_descendants(members, children_of)
    }

    /// Kills those of `pids` that belong to the job.
    pub fn kill(&self, pids: &[u32]) {
        for member in self.members() {
            if pids.contains(&(member.as_raw_pid() as u32)) {
                send(Signal::KILL, member);
            }
        }
    }

    /// Ends all of the job's processes. If `gently`, they get `SIGTERM` and a grace period before `SIGKILL`.
    pub fn end(&self, leader: &mut Child, gently: bool) {
        let start = Instant::now();
        let mut has_asked = false;
        while start.elapsed() < KILL_TIMEOUT {
            // This only reaps the leader. The caller has its status already, if it wants it.
            let _ = leader.try_wait();
            let members = self.members();
            if members.is_empty() {
                return;
            }
            let must_kill = !gently || start.elapsed() > GRACE_PERIOD;
            // All are stopped first. A rank that saw another die would move on, and its trace would no longer
            // show the deadlock.
            if must_kill {
                for member in &members {
                    send(Signal::STOP, *member);
                }
            }
            for member in members {
                if must_kill {
                    send(Signal::KILL, member);
                } else if !has_asked {
                    send(Signal::TERM, member);
                }
                // This reaps an adopted orphan, and fails for a process that still has its parent.
                if member != self.leader {
                    let _ = process::waitpid(Some(member), WaitOptions::NOHANG);
                }
            }
            has_asked = true;
            std::thread::sleep(Duration::from_millis(1));
        }
        debug!("these processes of a job can't be killed: {:?}", self.members());
    }
}

/// Has `command` get `SIGTERM` when vali has gone. Starting it then takes a fork of vali.
pub(crate) fn end_with_vali(command: &mut Command) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?)) };
}

/// Sending fails if the process has ended meanwhile, which is what was wanted.
fn send(signal: Signal, pid: Pid) {
    let _ = process::kill_process(pid, signal);
}

impl Drop for JobProcesses {
    fn drop(&mut self) {
        locked(&JOBS).retain(|(leader, _)| *leader != self.leader);
    }
}
