//! Jobs across several hosts. Each host is a set of namespaces on this machine, with no network beyond the other
//! hosts. Making them takes root.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::support::*;

/// A child process that is killed when this is dropped.
pub struct Daemon(pub Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A host with its own name and local disk. It is represented by the process that keeps its namespaces alive.
pub struct Host(Daemon);

impl Host {
    /// Mounts the host's disk at `local`. The host shares the network of `beside`, or else has only a loopback.
    pub fn new(name: &str, local: &Path, beside: Option<&Host>) -> Host {
        let script = r#"hostname "$0"; mount -t tmpfs none "$1"; mount -t sysfs none /sys; ip link set lo up; echo ready; exec cat"#;
        let network =
            beside.map_or("unshare --net".into(), |other| format!("nsenter --net -t {} unshare", other.id()));
        std::fs::create_dir_all(local).unwrap();
        let mut child = Command::new("env")
            .args(network.split(' '))
            .args(["--uts", "--mount", "sh", "-ec", script, name])
            .arg(local)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let said = BufReader::new(child.stdout.as_mut().unwrap()).lines().next();
        let host = Host(Daemon(child));
        assert!(said.is_some(), "cannot make namespaces; this suite needs root");
        host
    }

    pub fn id(&self) -> u32 {
        self.0.0.id()
    }

    /// The words that, before a command, make it run on this host.
    pub fn enter(&self) -> String {
        format!("nsenter --net --uts --mount -t {}", self.id())
    }

    /// Runs a script on this host, in the project's folder.
    pub fn try_sh(&self, project: &Project, script: &str) -> Done {
        project.write(".script", script);
        project.try_sh(&format!(r#"{} bash -ec 'cd "$0"; . ./.script' "$PWD""#, self.enter()))
    }

    #[track_caller]
    pub fn sh(&self, project: &Project, script: &str) -> Done {
        self.try_sh(project, script).exits(0)
    }
}

/// A script that exits as soon as `condition` holds, and goes on if it doesn't within a minute or so.
pub fn awaiting(condition: &str) -> String {
    format!("for _ in $(seq 600); do if {condition}; then exit; fi; sleep 0.1; done")
}

/// How many ranks reported in each run.
pub fn reported(project: &Project) -> Vec<u64> {
    let report = project.json("report");
    report["runs"].as_array().unwrap().iter().map(|run| run["ranks_reported"].as_u64().unwrap()).collect()
}

#[test]
#[ignore = "needs root"]
fn a_job_across_two_network_namespaces_is_gathered_from_the_disk_of_each() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("gcd", GCD, "");
        project.write("in", "8 3 2\n");
        let [a, b] = ["a", "b"].map(|name| Host::new(name, &project.path(".local"), None));
        a.sh(&project, &format!("ip link add wire type veth peer name wire netns {}", b.id()));
        a.sh(&project, "ip addr add 192.0.2.1/24 dev wire; ip link set wire up");
        b.sh(&project, "ip addr add 192.0.2.2/24 dev wire; ip link set wire up");
        for host in [&a, &b] {
            host.sh(&project, &(awaiting("grep -qx up /sys/class/net/wire/operstate") + "; exit 1"));
        }
        // The script `hop` stands in for ssh. Like ssh, it passes on no variables but the PATH.
        let hop = format!(
            "#!/bin/sh\ncase $1 in *.1) host='{}';; *) host='{}';; esac; shift\nexec $host env -i \"PATH=$PATH\" sh -c \"$*\"\n",
            a.enter(),
            b.enter()
        );
        project.write(".bin/hop", hop);
        let (launcher, pass) = match toolchain.mpi {
            "mpich" => (
                "mpiexec.mpich -launcher rsh -launcher-exec hop -localhost 192.0.2.1 -hosts 192.0.2.1:2,192.0.2.2:2",
                "",
            ),
            _ => (
                "mpiexec.openmpi --mca plm_rsh_agent hop --host 192.0.2.1:2,192.0.2.2:2",
                "--allow-run-as-root -x VALI_DIR",
            ),
        };
        // Over TCP, MPICH 4.0 hangs in MPI_Finalize with or without vali. So only its launcher uses the network.
        let on_a = |script: &str| {
            a.try_sh(
                &project,
                &format!("chmod +x .bin/hop; export PATH=$PWD/.bin:$PATH UCX_TLS=posix,self\n{script}"),
            )
        };
        let count = |host: &Host| host.sh(&project, "find .local -name '*.trace' | wc -l").stdout;
        let messages = || counts(&project.json("report -n 3"), "all-sync-events-loop");

        // Plain mpiexec, with stores that are brought together by hand.
        let plain = format!("VALI_DIR=$PWD/.local/store timeout 60 {launcher} {pass} -n 3 ./gcd <in");
        assert_eq!(on_a(&plain).exits(0).stdout, "1\n");
        assert_eq!([count(&a), count(&b)], ["2\n", "1\n"]);
        for host in [&a, &b] {
            host.sh(&project, "vali merge .local/store; rm -r .local/store");
        }
        assert_eq!((reported(&project), messages()), (vec![3], (4, 48)));

        let vali = |command: &str, rest: &str| {
            on_a(&format!("vali clean >&2; vali {command} --launcher '{launcher}' {rest}"))
        };
        let done = vali("run -n 3 --timeout 60", "--node-dir .local --stdin in -- ./gcd").exits(0);
        assert!(done.stdout == "1\n" && !done.stderr.contains("warning"), "{done:?}");
        assert_eq!((reported(&project), messages()), (vec![3], (4, 48)));
        assert_eq!([count(&a), count(&b)], ["0\n", "0\n"]);

        // The master waits for input that never comes.
        on_a("mkfifo .never").exits(0);
        let hanging = format!(
            "vali clean; vali run -n 3 --timeout 5 --launcher '{launcher}' --node-dir .local -- ./gcd 0<>.never"
        );
        on_a(&hanging).exits(124);
        assert_eq!(reported(&project), [3]);

        project.build("orders", crate::schedules::ORDERS, "");
        let said = vali("explore -n 4 --jobs 2 --timeout 60", "-- ./orders recv none").exits(0).stdout;
        assert!(said.starts_with("Ran 6 schedules.\nThe search was exhaustive"), "{said}");
        assert_eq!(reported(&project), [4; 6]);
    }
}
