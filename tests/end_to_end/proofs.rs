//! Which elements are proved infeasible, and which must not be. Most of these programs are never run: the tests
//! read the statuses that `vali elem` gives their sync edges and events.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::*;
use crate::worked_example::FEASIBLE;

const EDGES: &str = "all-edges-s";
const EVENTS: &str = "all-sync-events-loop";

/// A source file with `before` at its top and `body` inside `main`. There, `SEND` and `RECV` take a peer and a tag,
/// and `n` is an input that is not known before the run.
fn program(before: &str, body: &str) -> String {
    format!(
        "#include <mpi.h>\n#include <stdlib.h>\nMPI_Status status;\n\
         #define SEND(to, tag) MPI_Send(&x, 1, MPI_INT, to, tag, comm)\n\
         #define RECV(from, tag) MPI_Recv(&x, 1, MPI_INT, from, tag, comm, &status)\n\
         {before}\nint main(int argc, char **argv) {{\nint rank, size, x = 0, n = atoi(argv[1]);\n\
         MPI_Comm comm = MPI_COMM_WORLD;\nMPI_Init(&argc, &argv);\nMPI_Comm_rank(comm, &rank);\n\
         MPI_Comm_size(comm, &size);\n{body}\nreturn MPI_Finalize();\n}}\n"
    )
}

/// A project in which `source` has been built as `program`.
struct Built {
    project: Project,
    source: String,
}

impl Built {
    fn new(toolchain: Toolchain, source: String) -> Built {
        let project = Project::new(toolchain);
        project.build("program", &source, "-w -fopenmp");
        Built { project, source }
    }

    fn with_status(&self, view: &str, criterion: &str, status: &str) -> Vec<Value> {
        let mut elements = self.project.elements(&format!("elem program {view}"), criterion);
        elements.retain(|element| element["status"] == status);
        elements
    }

    /// The pairs of a send and a receive that are not proved infeasible. `view` holds options such as `-n 3`.
    #[track_caller]
    fn feasible(&self, view: &str, criterion: &str) -> BTreeSet<String> {
        names(&self.source, &self.with_status(view, criterion, "uncovered"), &["send", "recv"])
    }

    /// Why the pair named `wanted` is infeasible.
    #[track_caller]
    fn reason(&self, view: &str, criterion: &str, wanted: &str) -> String {
        let is_wanted =
            |element: &&Value| names(&self.source, &[(*element).clone()], &["send", "recv"]) == set([wanted]);
        let infeasible = self.with_status(view, criterion, "infeasible");
        infeasible.iter().find(is_wanted).expect(wanted)["reason"].as_str().unwrap().into()
    }
}

#[test]
fn gcd_keeps_its_four_loop_edges_and_its_eight_events() {
    for toolchain in TWO_TOOLCHAINS {
        let gcd = Built::new(toolchain, GCD.into());
        let in_loops = ["send-a/0 take/1", "send-b/0 take/2", "answer/1 collect/0", "answer/2 collect/0"];
        assert_eq!(
            gcd.feasible("-n 3", EDGES),
            &set(in_loops) | &set(["stop-1/0 take/1", "stop-2/0 take/2"])
        );
        assert_eq!(gcd.feasible("-n 3", EVENTS), set(FEASIBLE));
        // The first answer of a round goes to `second`, and the other to `first`.
        let uses = names(GCD, &gcd.with_status("-n 3", "all-s-c-uses-loop", "uncovered"), &["recv", "use"]);
        let at_master: BTreeSet<_> = uses.into_iter().filter(|name| name.starts_with("collect")).collect();
        let expected =
            ["collect/0#1 use-second/0#1", "collect/0#2 use-first/0#2", "collect/0#3 use-first/0#3"];
        assert_eq!(at_master, set(expected));

        assert!(
            gcd.reason("-n 3", EDGES, "send-a/0 take/2")
                .contains("program.c:18 on rank 0 goes to rank 1, not to rank 2")
        );
        assert!(
            gcd.reason("-n 3", EVENTS, "answer/1#1 collect/0#4")
                .ends_with("program.c:27 on rank 0 runs at most 3 times")
        );
        let overtaking = gcd.reason("-n 3", EVENTS, "send-a/0#1 take/1#2");
        assert!(
            overtaking.contains("overtake")
                && overtaking.contains("only the 1st receive at program.c:55 on rank 1"),
            "{overtaking}"
        );
    }
}

#[test]
fn the_search_covers_every_edge_and_event_of_the_examples_that_is_not_proved_infeasible() {
    // Each example has its rank count, and its sync edges and events as worked out from its code for two iterations.
    let examples = [
        (include_str!("../../examples/ring.c"), 3, (3, 6)),
        (include_str!("../../examples/halo.c"), 3, (4, 8)),
        // Rank 0 hears from 1 and 2 in turn, and rank 2 from 3. Each site is in two loops, apart from the
        // send, after which its inner loop ends.
        (include_str!("../../examples/tree.c"), 4, (3, 6)),
        (include_str!("../../examples/pipeline.c"), 3, (4, 4)),
        // In each of 2 phases and 2 rounds: 2 tasks, and 2 answers at either of 2 receives.
        (include_str!("../../examples/phases.c"), 3, (8, 24)),
    ];
    for (source, ranks, (edges, events)) in examples {
        let project = Project::new(MPICH);
        project.build("example", source, "-O1 -Wall -Werror");
        let criteria = format!("-n {ranks} --criterion {EDGES} --criterion {EVENTS}");
        project.sh(&format!("vali gen {criteria} --max-runs 200 -- ./example 1"));
        let report =
            project.json(&format!("report {criteria} --fail-under {EDGES}=100 --fail-under {EVENTS}=100"));
        assert_eq!([EDGES, EVENTS].map(|name| counts(&report, name).0), [edges, events], "{source}");
    }
}

#[test]
fn peers_are_worked_out_for_each_rank_and_for_any_size() {
    let body = "if (rank % 2) SEND(rank - 1, 0); /* @down */
        else if (rank + 1 < size) RECV(rank ^ 1, 0); /* @from-above */
        if (rank % 2 == 0 && rank + 2 < size) SEND(rank + 2, 0); /* @skip */
        if (rank % 2 == 0 && rank > 0) RECV(rank - 2, 0); /* @from-even */";
    let built = Built::new(OPEN_MPI, program("", body));
    assert_eq!(built.feasible("", EDGES), set(["down from-above", "skip from-even"]));
    assert!(built.reason("", EDGES, "down from-even").contains("destination rank - 1"));

    let body = "int dims[2] = {0, 0}, periods[2] = {0, 1};
        struct grid *grid = malloc(sizeof *grid);
        MPI_Dims_create(size, 2, dims);
        MPI_Cart_create(comm, 2, dims, periods, 0, &grid->comm);
        for (int axis = 0; axis < 2; axis++) MPI_Cart_shift(grid->comm, axis, 1, &grid->from[axis], &grid->to[axis]);
        shift(grid, 0);
        shift(grid, 1);";
    let before = "struct grid { MPI_Comm comm; int from[2], to[2]; };
        static void shift(const struct grid *grid, int axis) {
          MPI_Sendrecv_replace(0, 0, MPI_INT, grid->to[axis], 0, grid->from[axis], 0, grid->comm, &status); /* @at */
        }";
    for toolchain in TWO_TOOLCHAINS {
        // Three rows of two. Columns end, and rows wrap.
        let pairs = [(0, 2), (1, 3), (2, 4), (3, 5), (0, 1), (1, 0), (2, 3), (3, 2), (4, 5), (5, 4)];
        let built = Built::new(toolchain, program(before, body));
        assert_eq!(
            built.feasible("-n 6", EDGES),
            pairs.map(|(from, to)| format!("at/{from} at/{to}")).into()
        );
        built.project.sh("vali run -n 6 --timeout 120 -- ./program 0");
        built.project.json("report -n 6 --criterion all-edges-s --fail-under all-edges-s=100");
    }
}

#[test]
fn tags_communicators_and_collectives_keep_messages_apart() {
    let body = "for (int i = 0; i < n; i++) {
          if (rank) SEND(0, 100 + i); /* @high */
          else RECV(MPI_ANY_SOURCE, i % 8); /* @low */
        }
        if (!rank) RECV(MPI_ANY_SOURCE, MPI_ANY_TAG); /* @early */
        MPI_Barrier(comm);
        if (rank) SEND(0, 50); /* @late */
        MPI_Comm first, second;
        MPI_Comm_dup(comm, &first);
        MPI_Comm_dup(comm, &second);
        if (rank) MPI_Send(&x, 1, MPI_INT, 0, 50, first); /* @first */
        else MPI_Recv(&x, 1, MPI_INT, 1, 50, second, &status); /* @second */";
    let built = Built::new(MPICH, program("", body));
    assert_eq!(built.feasible("", EDGES), set(["high early"]));
    for (edge, words) in [
        ("high low", "has tag 100"),
        ("late early", "collective"),
        ("first second", "different communicators"),
    ] {
        assert!(built.reason("", EDGES, edge).contains(words), "{edge}");
    }
}

#[test]
fn counting_holds_for_any_number_of_iterations() {
    let body = "for (int i = 0; i < n; i++) {
          if (rank == 0) SEND(1, 0); /* @a */
          if (rank == 0) SEND(1, 0); /* @b */
          if (rank == 1) RECV(MPI_ANY_SOURCE, 0); /* @x */
          if (rank == 1) RECV(MPI_ANY_SOURCE, 0); /* @y */
        }
        for (int i = 0; i < 100; i++) {
          if (rank == 1) SEND(0, 1); /* @c */
          if (rank == 0) RECV(1, 1); /* @z */
        }";
    let built = Built::new(MPICH, program("", body));
    assert_eq!(built.feasible("", EDGES), set(["a x", "b y", "c z"]));
    assert_eq!(
        built.feasible("", EVENTS),
        set(["a#1 x#1", "a#2 x#2", "b#1 y#1", "b#2 y#2", "c#1 z#1", "c#2 z#2"])
    );

    let body = "for (int i = 0; i < n; i++)\nif (rank == 0) SEND(1, 0); else if (rank == 1) RECV(0, 0);
        for (int i = 0; i < 100; i++)\nif (rank == 1) SEND(0, 0); else if (rank == 0) RECV(1, 0);";
    let report = Built::new(MPICH, program("", body)).project.json("elem program -k 1000");
    assert_eq!(
        (&report["criteria"][EVENTS]["uncovered"], counts(&report, EVENTS).1),
        (&1_100.into(), 2_000_000)
    );
}

#[test]
fn a_size_that_must_be_a_cube_tells_faces_from_edges() {
    let body = "int side = n;
        if (side * side * side != size) MPI_Abort(comm, 1);
        if (argc > 5) SEND(rank + side * side, 0); /* @plane */
        if (argc > 2) SEND(rank + side * side + side, 0); /* @edge */
        if (rank >= side * side + side) RECV(rank - side * side - side, 0); /* @from-edge */
        if (rank >= side * side) RECV(rank - side * side, 0); /* @from-plane */";
    let built = Built::new(OPEN_MPI, program("", body));
    assert_eq!(built.feasible("-n 8", EDGES).len(), 4 + 2);
    assert!(!built.feasible("", EDGES).contains("plane from-edge"));
}

#[test]
fn pairs_that_constants_or_the_rank_contradict_are_dropped() {
    let body = "int sum = 0, mine = 0; /* @zero */
        for (int i = 0; i < 3; i++) sum += n;
        if (rank == 0) mine = n; /* @root */
        if (rank != 0) x = mine; /* @others */
        if (n > 5) x = 1; /* @large */
        if (n < 5) return x; /* @small */
        n = sum; /* @total */";
    let built = Built::new(MPICH, program("", body));
    let dropped = names(&built.source, &built.with_status("", "all-c-uses", "infeasible"), &["def", "use"]);
    assert_eq!(dropped, set(["zero total", "root others", "large small"]));
    // A loop of three iterations doesn't end at its first test.
    assert_eq!(built.with_status("", "all-p-uses", "infeasible").len(), 1);
    assert_eq!(built.with_status("", "branches", "infeasible").len(), 0);
}

#[test]
fn nothing_is_proved_of_what_may_change_out_of_sight() {
    let changes = [
        ("static void set(void *tag) { *(int *)tag = 2; }", "set(&tags.mine);"),
        ("static void set(void) { tags.mine = 2; }\nvoid (*volatile call)(void) = set;", "call();"),
        ("static int *kept;\nstatic void keep(int *tag) { kept = tag; }", "keep(&tags.mine); *kept = 2;"),
        ("", "\n#pragma omp parallel\ntags.mine = 2;\n"),
        ("", "MPI_Bcast(&tags, 2, MPI_INT, 1, comm);"),
        (
            "static void end(int *unused) { tags.mine = 2; }",
            "{ int guard __attribute__((cleanup(end))) = 0; }",
        ),
    ];
    let build = |(before, change): (&str, &str)| {
        let body = format!(
            "tags.mine = 1;\n{change}\nif (!rank) SEND(1, tags.mine); /* @send */\nelse RECV(0, 2); /* @two */"
        );
        Built::new(MPICH, program(&format!("struct {{ int other, mine; }} tags;\n{before}"), &body))
    };
    assert_eq!(build(("", "tags.other = n;")).feasible("-n 2", EDGES), set([]));
    for change in changes {
        assert_eq!(build(change).feasible("-n 2", EDGES), set(["send/0 two/1"]), "{change:?}");
    }
}

#[test]
fn nothing_is_proved_of_a_value_that_changes_under_another_name() {
    let constructor = "int tag = 1;\n__attribute__((constructor)) static void begin(void) { tag = 2; }";
    let derived = "struct base { int kind; };\nstruct derived { struct base base; int tag; };
        static void set(struct base *base) { ((struct derived *)base)->tag = 2; }";
    let exchange = |tag: &str| format!("if (!rank) SEND(1, {tag}); /* @send */\nelse RECV(0, 2); /* @two */");
    for source in [
        program(constructor, &exchange("tag")),
        program(
            "int tag = 1;\nextern int other __asm__(\"tag\");",
            &format!("other = 2;\n{}", exchange("tag")),
        ),
        program(derived, &format!("struct derived d;\nd.tag = 1;\nset(&d.base);\n{}", exchange("d.tag"))),
    ] {
        let built = Built::new(MPICH, source);
        assert_eq!(built.feasible("-n 2", EDGES), set(["send/0 two/1"]), "{}", built.source);
    }
}

#[test]
fn nothing_is_proved_of_what_templates_and_bindings_may_change() {
    let before = "#include <new>\n#include <utility>\nstruct Pair { int a, b; };
        template <class T> void look(T value) {}
        template <class T> void point(T *to) { *to = 2; }
        template <class T> void refer(T &to) { to = 2; }
        template <class T> void copy(T to) { to = 2; }
        template <class T> void move(T &&to) { std::forward<T>(to) = 2; }
        template <class... T> void fold(T &...to) { ((to = 2), ...); }
        template <class T> struct Two { T at[2]; void set() { at[1] = 2; } };
        template <class T, int N> struct Many { T at[N]; void set() { at[1] = 2; } };
        template <int N> struct Ints { int at[N]; void set() { at[1] = 2; } };";
    let changes = [
        ("int a = 1; point(&a);", "a"),
        ("int b = 1; refer(b);", "b"),
        ("int c = 1; copy<int &>(c);", "c"),
        ("int d = 1; move(d);", "d"),
        ("int e = 1, f = 1; fold(e, f);", "e"),
        ("", "f"),
        ("Two<int> g; g.at[1] = 1; g.set();", "g.at[1]"),
        ("Many<int, 2> h; h.at[1] = 1; h.set();", "h.at[1]"),
        ("Ints<2> i; i.at[1] = 1; i.set();", "i.at[1]"),
        ("Pair j; j.b = 1; auto &[first, second] = j; second = 2;", "j.b"),
        ("int k = 1; new (&k) int(2);", "k"),
    ];
    let sends = changes.map(|(change, tag)| format!("{change}\nSEND(1, {tag});\n")).concat();
    let body = format!(
        "if (!rank) {{\n{sends}Pair same; same.a = 1; look(same.a);\nif (n) SEND(1, same.a); /* @unchanged */
        }} else for (int i = 0; i < {}; i++) RECV(0, 2); /* @two */",
        changes.len()
    );
    let built = Built { project: Project::new(MPICH), source: program(before, &body) };
    built.project.build_cxx("program", &built.source, "-w -std=c++17");
    built.project.sh("vali run -n 2 --timeout 120 -- ./program 0");
    assert_eq!(counts(&built.project.json("report -n 2"), EDGES).0, changes.len() as u64);
    assert!(built.reason("-n 2", EDGES, "unchanged/0 two/1").contains("has tag 1"));
}

#[test]
fn messages_are_not_counted_where_a_call_to_mpi_is_out_of_sight() {
    let build = |first: &str| {
        let body = format!(
            "if (!rank) {{\n{first}\nSEND(1, 0); /* @send */\n}} else {{
            RECV(0, 0); /* @first */\nif (n) RECV(0, 0); /* @second */\n}}"
        );
        Built::new(MPICH, program("", &body)).feasible("-n 2", EDGES)
    };
    assert_eq!(build(""), set(["send/0 first/1"]));
    for send in ["PMPI_Send", "__typeof__(MPI_Send) *volatile send = MPI_Send; send"] {
        assert!(build(&format!("{send}(&x, 1, MPI_INT, 1, 0, comm);")).contains("send/0 second/1"), "{send}");
    }
}

#[test]
fn a_function_that_nothing_calls_may_still_be_found_by_its_name() {
    let build = |storage: &str| {
        let before = format!("{storage} void talk(MPI_Comm comm, int x) {{\nSEND(1, 2); /* @send */\n}}");
        Built::new(MPICH, program(&before, "if (rank) RECV(0, 2); /* @receive */"))
    };
    assert!(
        build("static").reason("-n 2", EDGES, "send/0 receive/1").contains("`talk`, which nothing calls")
    );
    assert!(build("extern").feasible("-n 2", EDGES).contains("send/0 receive/1"));
}

#[test]
fn nothing_is_proved_of_a_program_that_looks_functions_up() {
    let body = "if (!rank) dlsym(dlopen(0, RTLD_NOW), argv[2]);\n\
                if (!rank) SEND(1, 0); /* @send */\nelse { RECV(0, 0);\nRECV(0, 0); /* @second */\n}";
    assert!(
        Built::new(MPICH, program("#include <dlfcn.h>", body))
            .feasible("-n 2", EDGES)
            .contains("send/0 second/1")
    );
}

/// Each of `changes` is code that turns a tag from 1 into 2, and that tag's expression. A send follows each, and the
/// receive takes only tag 2. A proof that missed a change would rule out an edge that the run then covers.
fn assert_changes_are_seen(before: &str, changes: &[(&str, &str)], is_cxx: bool) {
    let sends: String = changes.iter().map(|(change, tag)| format!("{change}\nSEND(1, {tag});\n")).collect();
    let body =
        format!("if (!rank) {{\n{sends}}} else for (int i = 0; i < {}; i++) RECV(0, 2);", changes.len());
    let project = Project::new(MPICH);
    let build = if is_cxx { Project::build_cxx } else { Project::build };
    build(&project, "program", &program(before, &body), "-w");
    project.sh("vali run -n 2 --timeout 120 -- ./program 0");
    for view in ["", "-n 2"] {
        assert_eq!(counts(&project.json(&format!("report {view}")), EDGES).0, changes.len() as u64);
    }
}

#[test]
fn nothing_is_proved_of_a_struct_that_is_reached_from_its_field() {
    let before = "#include <stddef.h>\nstruct s { int key, tag, list[2]; double real; char name[4]; };
        #define SET(field, pointer) ((struct s *)((char *)(pointer) - offsetof(struct s, field)))->tag = 2
        static void by_key(int *key) { ((struct s *)key)->tag = 2; }
        static void by_list(int *list) { SET(list, list); }
        static void by_real(double *real) { SET(real, real); }
        static void by_name(char *name) { SET(name, name - 1); }";
    let changes = [
        ("struct s a; a.tag = 1; by_key(&a.key);", "a.tag"),
        ("struct s b; b.tag = 1; by_list(b.list);", "b.tag"),
        ("struct s c; c.tag = 1; by_real(&c.real);", "c.tag"),
        ("struct s d; d.tag = 1; by_name(&d.name[1]);", "d.tag"),
        ("struct s e; e.tag = 1; char *name = e.name + 1; by_name(name);", "e.tag"),
    ];
    assert_changes_are_seen(before, &changes, false);
}

#[test]
fn stepping_back_in_a_buffer_of_numbers_leaves_a_structs_proofs() {
    let before =
        "struct s { int tag; double data[4]; };\nstatic void clear(double *end) { end -= 2; *end = 0; }";
    let body = "struct s a;\na.tag = 1;\nclear(a.data + 2);\nif (!rank) SEND(1, a.tag); /* @send */\nelse RECV(0, 2); /* @two */";
    assert!(!Built::new(MPICH, program(before, body)).feasible("-n 2", EDGES).contains("send/0 two/1"));
}

#[test]
fn nothing_is_proved_of_what_the_size_of_a_variable_length_array_changes() {
    let before = "int global = 1;\nstatic int raise_global(void) { return global = 2; }";
    let changes = [
        ("int a = 1; x = sizeof(char[a++]);", "a"),
        ("int b = 1; char rows[3][n + 1]; x = sizeof rows[b++];", "b"),
        ("int c = 1; typedef char row[++c];", "c"),
        ("int d = 1; void *cast = (char (*)[d = 2])rows;", "d"),
        ("int e = 1; __typeof__(char[e += 1]) copy;", "e"),
        ("x = sizeof(char[raise_global()]);", "global"),
    ];
    assert_changes_are_seen(before, &changes, false);
}

#[test]
fn nothing_is_proved_of_what_a_template_argument_points_to() {
    let before = "int a = 1, b = 1, c = 1, d = 1;\nstruct Box { int tag; } box;
        template <int *To> void point() { *To = 2; }
        template <int &To> void refer() { To = 2; }
        template <int *To> struct Setter { void set() { *To = 2; } };
        using SetsC = Setter<&c>;
        template <int *To = &d> void preset() { *To = 2; }
        template <Box &To> void fill() { To.tag = 2; }
        struct Pair { double first; int tag; };
        template <class T> T *around(double &field) { return reinterpret_cast<T *>(&field); }";
    let changes = [
        ("point<&a>();", "a"),
        ("refer<b>();", "b"),
        ("SetsC().set();", "c"),
        ("preset();", "d"),
        ("Pair pair; pair.tag = 1; around<Pair>(pair.first)->tag = 2;", "pair.tag"),
        ("box.tag = 1; fill<box>();", "box.tag"),
    ];
    assert_changes_are_seen(before, &changes, true);
}

#[test]
fn nothing_is_proved_of_a_job_whose_ranks_run_different_programs() {
    let project = Project::new(MPICH);
    let body = "if (rank == 0) { RECV(MPI_ANY_SOURCE, 0);\nRECV(MPI_ANY_SOURCE, 0); }\nelse SEND(0, 0);";
    project.build("measured", &program("", body), "");
    // Rank 1 of the unmeasured program sends twice, which no rank of the measured program does.
    project.write("other.c", program("", "SEND(0, 0);\nSEND(0, 0);"));
    project.write("empty.c", "int empty(void) { return 0; }\n");
    project.sh("$MPICC -c other.c; vali-cc other.o empty.c -o other
        timeout 60 mpiexec.mpich -n 1 ./measured 0 : -n 1 ./other 0");
    assert_eq!(project.json("report -n 2")["criteria"][EDGES]["infeasible"], 0);
    assert_eq!(project.json("elem measured -n 2")["criteria"][EDGES]["infeasible"], 1);
}

#[test]
fn past_the_budget_elements_stay_uncovered_and_the_report_says_so() {
    let gcd = Built::new(MPICH, GCD.into());
    let report = gcd.project.json("elem program -n 3 --proof-budget 100");
    assert_eq!(report["criteria"][EVENTS]["uncovered"], 48);
    assert!(report["warnings"][0].as_str().unwrap().contains("ran out of budget"));
    assert_eq!(gcd.project.json("elem program -n 3")["warnings"], serde_json::json!([]));
}
