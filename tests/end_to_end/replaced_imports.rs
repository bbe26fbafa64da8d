//! The runtime's wrappers of what measured code imports: those that observe its input, and those that disguise
//! its clocks and its machine.

use vali_runtime_shim::observations::{self, Observation};

use crate::support::*;

const READS_INPUT: &str = r#"
#include <getopt.h>
#include <sys/mman.h>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <string>
int main(int argc, char **argv) {
  static const option table[] = {{"steps", required_argument, 0, 's'}, {0, 0, 0, 0}};
  int steps = 0;
  while (getopt_long(argc, argv, "e", table, 0) == 's') steps = atoi(optarg);
  std::ifstream deck("deck");
  std::string line;
  std::getline(deck, line);
  char key[20];
  double value;
  sscanf(line.c_str(), "%19s = %lf", key, &value);
  std::map<std::string, double> values = {{key, value}};
  int found = values.count("meshtype") + (std::string(key) == "viscosity") + (steps == 4711);
  int (*volatile compare)(const char *, const char *) = strcmp;
  found += compare(key, "gravity") == 0;
  char *page = (char *)mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(page + 4096, 4096, PROT_NONE);
  memset(page, 'x', 4096);
  errno = EDOM;
  found += !strncmp(page + 4094, key, argc - 1) + !!getenv("SOLVER");
  printf("%d %g %d %d\n", steps, value, found, errno == EDOM);
  fflush(stdout);
  if (!fopen("restart", "r")) raise(SIGKILL);
}
"#;

test_cases!(what_a_program_does_with_its_input_is_logged_even_if_it_is_killed {
    gcc(MPICH, "-O0 -no-pie -fno-pie"),
    clang(OPEN_MPI, "-O2 -Wl,-z,now"),
});
fn what_a_program_does_with_its_input_is_logged_even_if_it_is_killed(toolchain: Toolchain, flags: &str) {
    let project = Project::new(toolchain);
    project.write("deck", "dt = 2.5\n");
    project.write("p.cpp", READS_INPUT);
    project.write("callbacks.cpp", observations::COMPARISON_CALLBACKS);
    project.sh(&format!(
        "vali-c++ -w {flags} -fno-builtin -fsanitize-coverage=trace-cmp{} -c p.cpp; VALI_EXCLUDE='*callbacks.cpp' vali-c++ -w {flags} p.o callbacks.cpp -o p",
        if toolchain.compiler == "clang" { ",func,trace-pc" } else { "" }
    ));
    let done = project.try_sh("VALI_OBSERVE=log ./p --steps 12; exit").exits(137);
    assert_eq!(done.stdout, "12 2.5 0 1\n");

    let seen = observations::parse(&std::fs::read(project.path("log")).unwrap());
    let compared = |left: &str, right: &str| Observation::Compared { left: left.into(), right: right.into() };
    let expected = [
        Observation::Option { name: "-e".into(), takes_value: false },
        Observation::Option { name: "--steps".into(), takes_value: true },
        Observation::Converted { text: "12".into(), is_decimal: false },
        Observation::Opened { path: "deck".into(), exists: true },
        Observation::Converted { text: "2.5".into(), is_decimal: true },
        compared("dt", "meshtype"),
        compared("dt", "viscosity"),
        Observation::ComparedNumbers { left: 12, right: 4711 },
        compared("dt", "gravity"),
        compared("xx", "dt"),
        Observation::Variable { name: "SOLVER".into() },
        Observation::Opened { path: "restart".into(), exists: false },
    ];
    for observation in expected {
        assert!(seen.contains(&observation), "{observation:?} is not in {seen:#?}");
    }
}

const PRINTS_TIMES: &str = r#"
#include <mpi.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <ctime>
#include <future>
#include <iostream>
using namespace std::chrono;
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  std::mutex mutex;
  std::unique_lock<std::mutex> lock(mutex);
  std::condition_variable().wait_for(lock, milliseconds(1));
  std::promise<int>().get_future().wait_for(milliseconds(1));
  char host[MPI_MAX_PROCESSOR_NAME], date[40];
  int length;
  MPI_Get_processor_name(host, &length);
  time_t now = time(0);
  strftime(date, sizeof date, "%Y %b %d %a %I", gmtime(&now));
  utsname system;
  uname(&system);
  struct statvfs disk;
  statvfs(".", &disk);
  double start = MPI_Wtime();
  auto steady_start = steady_clock::now();
  clock_t processor_start = clock();
  printf("%s %s %s %s %ld %ld\n", host, date, system.release, system.machine, (long)disk.f_blocks, sysconf(_SC_NPROCESSORS_ONLN));
  printf("%d %d %d %d\n", getpid() > 1 << 22, MPI_Wtime() - start > 0.01, steady_clock::now() - steady_start > milliseconds(10),
         clock() - processor_start > CLOCKS_PER_SEC / 200);
  MPI_Finalize();
}
"#;

#[test]
fn a_disguise_changes_every_answer_about_the_time_and_the_machine_and_deadlines_still_pass() {
    let project = Project::new(MPICH);
    project.build_cxx("p", PRINTS_TIMES, "-pthread");
    let real = project.sh("./p").stdout;
    for level in [1, 2] {
        let disguised = project.sh(&format!("VALI_DISGUISE={level} timeout 100 ./p")).stdout;
        let (answers, intervals) = disguised.split_once('\n').unwrap();
        assert_eq!(intervals, "1 1 1 1\n");
        for (answer, real_answer) in answers.split(' ').zip(real.split_whitespace()) {
            assert_ne!(answer, real_answer, "{disguised}{real}");
        }
    }
}
