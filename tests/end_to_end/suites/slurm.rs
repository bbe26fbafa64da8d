//! Jobs and campaigns under Debian's Slurm, with two nodes of four processors each. The nodes are the namespaces of
//! `hosts.rs`, on a network that has only a loopback.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::hosts::{Daemon, Host, awaiting, reported};
use crate::confinement::ESCAPE;
use crate::schedules::{ORDERS, orders};
use crate::support::*;

/// `slurm.conf`, in which `@` stands for the cluster's folder.
const CONFIG: &str = "ClusterName=vali
SlurmctldHost=login(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation=@/state
SlurmdSpoolDir=@/%n
SlurmctldPidFile=@/controller.pid
SlurmdPidFile=@/%n.pid
SlurmctldLogFile=@/controller.log
SlurmdLogFile=@/%n.log
JobCompType=jobcomp/filetxt
JobCompLoc=@/jobs
TmpFS=@/local
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node1 NodeAddr=127.0.0.1 Port=6821 CPUs=4
NodeName=node2 NodeAddr=127.0.0.1 Port=6822 CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
";
/// Both ranks wait for a message. With an argument, rank 1 crashes first.
const FAULTY: &str = r#"#include <mpi.h>
#include <signal.h>
int main(int argc, char **argv) {
  int rank, value;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  if (argc > 1 && rank == 1) raise(SIGSEGV);
  MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
"#;
const SUMS: &str = r#"#include <mpi.h>
int larger(int a, int b) { return a > b ? a : b; }
int total(int mine) {
  int sum = 0;
  mine = 2 * mine + 1;
  MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}
"#;

/// A running Slurm. Its scripts run on the login host, where `$LOCAL` is the path of each host's local disk.
struct Cluster<'a> {
    project: &'a Project,
    daemons: Vec<Daemon>,
    login: Host,
    nodes: [Host; 2],
    folder: TempDir,
}

impl<'a> Cluster<'a> {
    fn start(project: &'a Project) -> Cluster<'a> {
        let folder = tempfile::tempdir().unwrap();
        let [config, local] = ["slurm.conf", "local"].map(|name| folder.path().join(name));
        fs::write(&config, CONFIG.replace('@', folder.path().to_str().unwrap())).unwrap();
        // The hosts see no control groups. None is used, but slurmd would look for them.
        fs::write(folder.path().join("cgroup.conf"), "CgroupPlugin=cgroup/v1\n").unwrap();
        let login = Host::new("login", &local, None);
        // With only 127.0.0.1, the C library takes a host to have no IPv4 at all.
        login.sh(project, "ip addr add 127.0.0.2/8 dev lo");
        let nodes = ["node1", "node2"].map(|name| Host::new(name, &local, Some(&login)));
        let start = |(host, daemon): (&Host, &str)| {
            let mut command = Command::new("env");
            command.args(host.enter().split(' ')).args(daemon.split(' ')).env("SLURM_CONF", &config);
            Daemon(command.stdin(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
        };
        let daemons =
            [(&login, "slurmctld -D"), (&nodes[0], "slurmd -D -N node1"), (&nodes[1], "slurmd -D -N node2")];
        let cluster = Cluster { project, daemons: daemons.map(start).into(), login, nodes, folder };
        cluster.until(r#"[ "$(sinfo -h -o '%D %t')" = '2 idle' ]"#);
        cluster
    }

    fn try_sh(&self, script: &str) -> Done {
        let variables = format!(
            "export SLURM_CONF={0}/slurm.conf LOCAL={0}/local OMPI_MCA_btl_tcp_if_include=lo VALI_YIELD=1",
            self.folder.path().display()
        );
        self.login.try_sh(self.project, &format!("{variables}\n{script}"))
    }

    #[track_caller]
    fn sh(&self, script: &str) -> Done {
        self.try_sh(script).exits(0)
    }

    /// Waits until a shell condition holds. If it never does, the test fails with the ends of Slurm's logs.
    #[track_caller]
    fn until(&self, condition: &str) {
        self.sh(&format!("{}; tail $LOCAL/../*.log; exit 1", awaiting(condition)));
    }

    fn until_idle(&self) {
        self.until(r#"[ -z "$(squeue -h)" ]"#);
    }

    /// How many jobs Slurm has run, once none is left.
    fn jobs(&self) -> usize {
        self.until_idle();
        fs::read_to_string(self.folder.path().join("jobs")).unwrap_or_default().lines().count()
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        self.try_sh(
            r#"scancel -u root; for _ in $(seq 100); do [ -n "$(squeue -h)" ] || break; sleep 0.1; done"#,
        );
        self.daemons.clear();
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn srun_runs_a_job_on_two_nodes_and_ends_it() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("gcd", GCD, "");
        let cluster = Cluster::start(&project);
        let run = |options: &str| {
            cluster.try_sh(&format!("vali clean >&2; echo 8 3 2 | vali run --timeout 60 {options}"))
        };
        for options in ["--launcher srun", "--launcher 'srun -N2'", "--launcher 'srun -N2' --node-dir $LOCAL"]
        {
            let done = run(&format!("-n 3 {options} -- ./gcd")).exits(0);
            assert!(done.stdout == "1\n" && !done.stderr.contains("warning"), "{done:?}");
            assert_eq!(counts(&project.json("report -n 3"), "all-sync-events-loop"), (4, 48));
        }
        let replay = format!("vali replay {} --timeout 60", project.json("report")["runs"][0]["id"]);
        assert!(cluster.sh(&replay).stderr.contains("the same MPI choices"));

        project.build("faulty", FAULTY, "");
        for (options, status, finding) in [
            ("-- ./faulty", 124, "faulty.c:9: deadlock"),
            ("-- ./faulty crash", 143, "rank 1 died of a segm"),
            ("--node-dir $LOCAL -- ./faulty crash", 143, "rank 1 died of a segm"),
        ] {
            let said = run(&format!("-n 2 --launcher 'srun -N2' {options}")).exits(status).stderr;
            assert!(said.contains(finding), "{said}");
            assert_eq!(reported(&project), [2]);
            cluster.until_idle();
        }
        let hang =
            "vali clean; vali run -n 2 --timeout 4 --launcher 'srun -N2' --node-dir $LOCAL -- ./faulty";
        let said = cluster.try_sh(hang).exits(124).stderr;
        assert!(said.contains("rank 0 waits in MPI_Recv, rank 1 waits in MPI_Recv"), "{said}");

        // The job gets the second node. By its end the first is free, and Slurm would choose that.
        cluster.sh(r#"vali clean; mkfifo held; other=$(sbatch --parsable -o /dev/null -w node1 -n 4 --wrap 'sleep 60')
            until [ "$(squeue -h -j $other -o %t)" = R ]; do sleep 0.1; done
            { until squeue -h -t R -w node2 | grep -q .; do sleep 0.1; done; scancel $other
              while squeue -h -w node1 | grep -q .; do sleep 0.1; done; echo 8 3 2; } |
            vali run -n 3 --timeout 60 --launcher srun --node-dir $LOCAL -- ./gcd"#);
        assert_eq!(reported(&project), [3]);
        for node in &cluster.nodes {
            let left = format!("find {}/local -name 'vali-*'", cluster.folder.path().display());
            assert_eq!(node.sh(&project, &left).stdout, "");
        }

        // A batch script that starts its own job, and has each node merge its part.
        let plugin = if toolchain.mpi == "mpich" { "pmi2" } else { "pmix" };
        project.write("batch", format!("#!/bin/sh -e\necho 8 3 2 | VALI_DIR=$LOCAL/store srun --mpi={plugin} ./gcd\nsrun -n 2 --ntasks-per-node=1 vali merge $LOCAL/store\n"));
        cluster.sh("vali clean; sbatch --wait -t 2 -N 2 -n 3 -o .out batch || { cat .out; false; }");
        assert_eq!(reported(&project), [3]);
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn campaigns_go_through_the_queue_and_resume_in_the_next_batch_job() {
    let project = Project::new(MPICH);
    project.build("orders", ORDERS, "");
    project.build("gcd", GCD, "-DDEFECT");
    let cluster = Cluster::start(&project);

    // From the login node, each candidate is a job. The first waits in the queue for longer than it may run.
    let said = cluster.sh("sbatch -Q -o /dev/null -n 8 --wrap 'sleep 8'; until squeue -h -t R | grep -q .; do sleep 0.1; done
        vali explore -n 4 --jobs 4 --timeout 5 --launcher srun -- ./orders recv none").stdout;
    assert!(said.starts_with("Ran 6 schedules.\nThe search was exhaustive"), "{said}");
    assert!(cluster.jobs() >= 7 && reported(&project) == [4; 6]);

    // In an allocation, each is a step.
    project.write(
        "batch",
        "#!/bin/sh\nvali explore -n 5 --jobs 2 --timeout 60 --launcher srun -- ./orders recv none\n",
    );
    cluster.sh("vali clean; sbatch --parsable -t 5 -n 8 batch >.id");
    cluster.until("[ $(ls .vali/runs | wc -l) -ge 5 ]");
    cluster.sh("scancel $(cat .id)");
    let jobs = cluster.jobs();
    let before = orders(&project).len();
    assert!(before < 24);
    let said = cluster.sh("sbatch --wait -Q -t 5 -n 8 -o .out batch; cat .out").stdout;
    assert!(
        said.contains("resuming after") && said.contains("Ran 24 schedules.\nThe search was exhaustive"),
        "{said}"
    );
    let orders = orders(&project);
    assert_eq!((orders.len(), BTreeSet::from_iter(&orders).len(), cluster.jobs()), (24, 24, jobs + 1));

    let allocated = |command: &str| {
        cluster.try_sh(&format!("salloc -Q -t 10 -n 8 {}", command.replace("@", "--jobs 2 --launcher srun")))
    };
    project.write("in", "8 3 2\n");
    let said = allocated("vali gen @ -n 3 --stdin in --max-runs 40 -- ./gcd").exits(1).stdout;
    assert!(said.contains("gcd.c:27: message-race"), "{said}");
    let tested = allocated("vali test @").exits(1).stdout;
    assert!(tested.ends_with(" passed, 1 failed\n"), "{tested}");

    let refused = cluster.try_sh("vali test --launcher 'srun -p missing'").exits(2).stderr;
    assert!(refused.contains("srun started no rank") && refused.contains("partition"), "{refused}");
}

#[test]
#[ignore = "needs root and Slurm"]
fn unit_tests_and_their_mutants_fare_the_same_through_slurm() {
    let project = Project::new(MPICH);
    project.write("sums.c", SUMS);
    let cluster = Cluster::start(&project);
    let through = |command: &str| {
        cluster.sh(&format!("salloc -Q -t 20 -n 8 vali {command} --jobs 3 --launcher srun")).stdout
    };
    project.sh("vali gen sums.c -n 1..2 --max-runs 1000 --out local");
    through("gen sums.c -n 1..2 --max-runs 1000");
    assert_eq!(project.read("vali-tests/sums_test.cpp"), project.read("local/sums_test.cpp"));
    assert_eq!(through("test"), project.sh("vali test").stdout);

    let score = project.sh("vali mutate --format json").stdout;
    assert!(score.contains("\"killed\""), "{score}");
    let before = cluster.jobs();
    let mutate = "vali mutate --format json --jobs 3 --launcher srun";
    let whole = cluster.sh(mutate).stdout;
    let jobs = cluster.jobs() - before;
    cluster.try_sh(&format!("{mutate} & until [ $(ls .vali/campaigns/*/*.trial | wc -l) -ge {} ]; do kill -0 $!; sleep 0.05; done; kill $!; wait $!", jobs / 2)).exits(143);
    let before = cluster.jobs();
    assert_eq!([cluster.sh(mutate).stdout, whole], [&*score, &*score]);
    assert!(cluster.jobs() - before <= jobs - jobs / 2);
}

#[test]
#[ignore = "needs root and Slurm"]
fn ranks_that_srun_starts_on_two_nodes_are_confined() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        let canary = project.path("canary");
        project.write("work/escape.c", format!("#define CANARY {canary:?}\n{ESCAPE}"));
        project.write("canary/file", "precious");
        project.sh("mkdir canary/empty; cd work; ln -s ../canary shortcut; vali-cc -w escape.c -o escape");
        let cluster = Cluster::start(&project);
        let explore = "cd work; vali explore -n 3 --timeout 60 --launcher 'srun -N2' -- ./escape";
        assert!(cluster.sh(&format!("{explore} 1")).stdout.contains("was exhaustive"));
        let said = cluster.try_sh(&format!("{explore} 7")).exits(2).stderr;
        assert!(said.contains("canary/file") && said.contains("--writable"), "{said}");
        assert_eq!(project.sh("ls canary; cat canary/file").stdout, "empty\nfile\nprecious");
    }
}
