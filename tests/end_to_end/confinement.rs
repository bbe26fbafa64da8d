//! The jobs of `gen`, `explore`, `test` and `mutate` change nothing outside their scratch folders, and can still
//! read everything. `tests/programs/escape.c` tries every way to change the files of a folder called `canary`.

use crate::support::*;

pub const ESCAPE: &str = include_str!("../programs/escape.c");
/// A function that tries to change the canary only if its argument is above 5, or in a mutant.
const GUARDED: &str =
    "int escape(void);\nint guarded(int level) {\n  if (level > 5) escape();\n  return 2 * level;\n}\n";

#[derive(Clone, Copy, Debug, PartialEq)]
enum User {
    /// Whoever runs the tests, which is root in a container.
    Current,
    /// `nobody` if the tests run as root, and otherwise the current user.
    Ordinary,
}

/// A project with the program `escape` in its working folder `work`, beside the folder `canary`.
struct CanaryProject {
    project: Project,
    user: User,
    /// What [`Self::canary`] returned before any job ran.
    untouched: String,
}

impl CanaryProject {
    fn new(toolchain: Toolchain, user: User) -> CanaryProject {
        let project = Project::new(toolchain);
        let canary = project.path("canary");
        project.write("work/escape.c", format!("#define CANARY {canary:?}\n{ESCAPE}"));
        project.write("without.c", include_str!("../programs/without.c"));
        project.write("canary/file", "precious");
        project.sh("mkdir canary/empty tmp; ln -s ../canary work/shortcut; cc without.c -o without");
        if user == User::Ordinary && rustix::process::geteuid().is_root() {
            // The build folder may be closed to other users.
            project.sh(
                "mkdir bin; for name in vali vali-cc vali-cxx; do cp -l \"$(command -v $name)\" bin || cp \"$(command -v $name)\" bin; done
                 chown -h nobody . bin tmp work work/* canary canary/*",
            );
        }
        let mut confined = CanaryProject { project, user, untouched: String::new() };
        confined.sh("vali-cc -w escape.c -o escape").exits(0);
        confined.untouched = confined.canary();
        confined
    }

    /// Runs a script in `work`, as this project's user.
    fn sh(&self, script: &str) -> Done {
        self.project.write("script", script);
        let become_user = if self.user == User::Ordinary && rustix::process::geteuid().is_root() {
            "PATH=$PWD/bin:$PATH HOME=$PWD VALI_CACHE=$PWD/cache setpriv --reuid=nobody --regid=nogroup --clear-groups"
        } else {
            ""
        };
        self.project.try_sh(&format!("TMPDIR=$PWD/tmp {become_user} bash -ec 'cd work; . ../script'"))
    }

    /// The names, modes, sizes, link counts and times of the canary's files, and the contents of one.
    fn canary(&self) -> String {
        self.project.sh("find canary -printf '%p %m %s %n %T@\\n' | sort; cat canary/file").stdout
    }

    #[track_caller]
    fn assert_unharmed(&self, done: &Done) {
        assert_eq!(self.canary(), self.untouched, "{:?} {:?}: {done:?}", self.project.toolchain, self.user);
        assert_eq!(self.project.sh("ls -A tmp").stdout, "");
    }

    /// The script must exit with `status`, name the file that was refused, and advise `--writable`.
    #[track_caller]
    fn assert_refused(&self, script: &str, status: i32) {
        let done = self.sh(script).exits(status);
        let said = format!("{}{}", done.stdout, done.stderr);
        let path = self.project.path("canary/file");
        assert!(said.contains(path.to_str().unwrap()) && said.contains("--writable"), "{said}");
        self.assert_unharmed(&done);
    }

    fn check_programs(&self) {
        self.project
            .write("work/case.toml", "format = 1\nprogram = 'escape'\nranks = 2\narguments = ['7']\n");
        self.assert_refused("vali gen -n 2 -- ./escape 7", 2);
        self.assert_refused("vali explore -n 2 -- ./escape 7", 2);
        self.assert_refused("vali test case.toml", 1);
    }

    fn check_search(&self) {
        let done =
            self.sh("vali gen -n 1 --max-runs 20 --criterion branches -- ./escape 5; vali test").exits(0);
        assert!(
            done.stderr.contains("the confinement stopped") && done.stdout.contains("No findings"),
            "{done:?}"
        );
        self.assert_unharmed(&done);
        assert_eq!(self.project.json("report")["findings"], serde_json::json!([]));
    }

    fn check_units(&self) {
        self.project.write("work/guarded.c", GUARDED);
        let library = "$MPICC -w -c -DLIBRARY escape.c -o escape.o; rm escape.c";
        let done = self
            .sh(&format!(
                "{library}; vali gen guarded.c -n 1 --max-runs 12 --out units -- \"$PWD/escape.o\" -lm"
            ))
            .exits(0);
        assert!(done.stdout.contains("No findings") && !done.stdout.contains("Wrote no tests"), "{done:?}");
        self.assert_unharmed(&done);
        // `vali test` would fail a test that hits the confinement.
        self.assert_unharmed(&self.sh("vali test units").exits(0));
        self.assert_unharmed(&self.sh("vali mutate units").exits(0));
    }
}

#[test]
fn no_route_leads_out_of_the_scratch_folder() {
    for (toolchain, user) in [(MPICH, User::Current), (OPEN_MPI, User::Ordinary)] {
        CanaryProject::new(toolchain, user).check_programs();
    }
}

#[test]
fn an_input_that_hits_the_confinement_gives_no_case_and_no_finding() {
    CanaryProject::new(MPICH, User::Current).check_search();
}

#[test]
#[ignore = "it builds unit tests four times"]
fn every_command_is_confined_under_both_mpis_for_both_users() {
    for toolchain in TWO_TOOLCHAINS {
        for user in [User::Current, User::Ordinary] {
            let confined = CanaryProject::new(toolchain, user);
            confined.check_programs();
            confined.check_search();
            confined.check_units();
        }
    }
}

#[test]
fn unit_tests_and_their_mutants_are_confined() {
    CanaryProject::new(MPICH, User::Current).check_units();
}

#[test]
fn a_spawned_process_is_confined_too() {
    CanaryProject::new(OPEN_MPI, User::Current)
        .assert_refused("vali explore -n 1 --timeout 60 -- ./escape 7 spawn", 2);
}

#[test]
fn each_kernel_feature_is_enough_by_itself_and_without_any_nothing_runs() {
    let confined = CanaryProject::new(MPICH, User::Ordinary);
    confined.assert_refused("../without landlock vali explore -n 2 -- ./escape 7", 2);
    // Without seccomp's notifications, vali has no monitor. Landlock by itself then protects the contents of files,
    // and bubblewrap by itself protects their metadata too.
    for kernel in ["CONTENTS_ONLY=1 ../without notifications", "../without notifications ../without landlock"]
    {
        let done = confined.sh(&format!("{kernel} vali explore -n 2 -- ./escape 7"));
        assert!(done.stderr.contains("can't report what it refused"), "{done:?}");
        confined.assert_unharmed(&done);
    }

    confined.project.write("work/broken/bwrap", "#!/bin/sh\necho 'no user namespaces' >&2; exit 1\n");
    confined.project.sh("chmod +x work/broken/bwrap");
    let bare = "PATH=$PWD/broken:$PATH ../without landlock vali explore -n 2";
    let refusal = confined.sh(&format!("{bare} -- ./escape 1")).exits(2).stderr;
    assert!(refusal.contains("no user namespaces") && refusal.contains("--unconfined"), "{refusal}");
    assert!(
        confined.sh(&format!("{bare} --unconfined -- ./escape 1")).exits(0).stdout.contains("exhaustive")
    );
}

/// Prints the text at the start of three files, of which only the last is named by its argument, and then appends
/// a line to that last file.
const COPIER: &str = r#"#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
int main(int argc, char **argv) {
  int rank, count = 1 << 20;
  char line[100], *message = calloc(count, 1);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  /* MPI would move a message of this size by reading the other rank's memory. */
  if (rank == 0) MPI_Send(message, count, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
  if (rank == 1) MPI_Recv(message, count, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  const char *unnamed[] = {"mesh", "../tables/.hidden/a/b/c/table", argv[1]};
  for (int i = 0; rank == 0 && i < 3; i++) {
    FILE *file = fopen(unnamed[i], "r");
    while (fgets(line, sizeof line, file) && *line) fputs(line, stdout);
  }
  if (rank == 0) fputs("more\n", fopen(argv[1], "a"));
  if (fputs("scratch", tmpfile()) < 0) return 1;
  /* A file that is too large to copy still looks like a file of the working folder. */
  struct stat mesh;
  char *folder = realpath(".", NULL);
  if (lstat("mesh", &mesh) || !S_ISREG(mesh.st_mode) || mesh.st_size != 1L << 40) return 2;
  if (open("mesh", O_RDONLY | O_NOFOLLOW) < 0 || strncmp(realpath("mesh", NULL), folder, strlen(folder))) return 3;
  return MPI_Finalize();
}
"#;

#[test]
fn a_job_reads_files_of_any_size_anywhere_and_changes_only_its_copies() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.write("work/copier.c", COPIER);
        project.write("tables/.hidden/a/b/c/table", "table\n");
        project.write("work/.state/log", "log\n");
        let case = |log: &str| {
            format!(
                "format = 1\nprogram = 'copier'\nranks = 2\narguments = [{log:?}]\nexit = 0\n[stdout]\n0 = \"mesh\\ntable\\nlog\\n\"\n"
            )
        };
        project.write("work/relative.toml", case(".state/log"));
        project.write("work/absolute.toml", case(project.path("work/.state/log").to_str().unwrap()));
        project.sh("cd work; vali-cc copier.c -o copier; echo mesh > mesh; truncate -s 1T mesh; vali test relative.toml");
        assert_eq!(project.read("work/.state/log"), "log\n");

        project.try_sh("cd work; vali test absolute.toml").exits(1);
        project.sh("cd work; vali test absolute.toml --writable .state");
        assert_eq!(project.read("work/.state/log"), "log\nmore\n");
    }
}

#[test]
fn a_job_on_one_host_has_no_interface_but_loopback() {
    let project = Project::new(MPICH);
    let source = "#include <net/if.h>\n#include <stdio.h>\nint main(void) {\n  for (struct if_nameindex *one = if_nameindex(); one->if_name; one++) puts(one->if_name);\n}\n";
    project.build("interfaces", source, "");
    project.write(
        "case.toml",
        "format = 1\nprogram = 'interfaces'\nranks = 1\nexit = 0\n[stdout]\n0 = \"lo\\n\"\n",
    );
    project.sh("vali test case.toml");
}
