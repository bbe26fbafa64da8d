//! Snapshots of control flow graphs. Each node is one line: its source lines, its loop, what it does,
//! and where its edges lead. `use` is a computation use, `test` a predicate use, and `send` a buffer
//! that is sent. A `~` marks a node or edge that no probe observes exactly.

use expect_test::{Expect, expect};
use vali_model::{Def, Edge, EdgeOutcome, Function, NodeId, Unit, UseKind};

use super::source_file::dump_of;

fn check(source: &str, expected: Expect) {
    check_with("test.c", &[], source, expected);
}

fn check_with(name: &str, flags: &[&str], source: &str, expected: Expect) {
    expected.assert_eq(&dump_of(name, flags, source, |translation| unit_text(&translation.unit())));
}

fn unit_text(unit: &Unit) -> String {
    let mut text = String::new();
    for function in &unit.functions {
        text += &format!("{}:\n", function.name);
        for node in function.nodes.ids() {
            text += &format!("  {}\n", node_text(function, node));
        }
        for construct in &function.constructs {
            text += &format!("  omp {} needs {:?}\n", construct.directive.name, construct.loads);
        }
        for variable in &function.concurrent {
            text += &format!("  threads share {}\n", function.variables[*variable]);
        }
    }
    for skipped in &unit.skipped {
        text += &format!("not measured at line {}: {}\n", skipped.line, skipped.reason);
    }
    text
}

fn node_text(function: &Function, id: NodeId) -> String {
    let node = &function.nodes[id];
    let lines: Vec<u32> = node.lines.iter().map(|place| place.line).collect();
    let mut heading = format!("{}n{id} {lines:?}", if node.unwatched { "~" } else { "" });
    if let Some(inside) = node.inside {
        heading += &format!(" in loop {inside}");
    }
    let mut actions = Vec::new();
    for used in function.uses.iter().filter(|used| used.node == id) {
        let verb = match used.kind {
            UseKind::Computation => "use",
            UseKind::Predicate(_) => "test",
            UseKind::Send(_) => "send",
        };
        actions.push(format!("{verb} {}", function.variables[used.variable]));
    }
    // A predicate has one use for each outcome.
    actions.dedup();
    if let Some(call) = node.call {
        // The key of a C++ function ends in a hash, which for a lambda depends on the file's path.
        let name = function.calls[call].callee.split('#').next().unwrap();
        actions.push(format!("call {name}"));
    }
    let defs = function.defs.iter().filter(|def| def.node == id && def.has_value);
    actions.extend(defs.map(|def| def_text(function, def)));
    let edges: Vec<String> = node.edges.iter().map(|edge| edge_text(&function.edges[*edge])).collect();
    let exit = if node.returns.is_some() { "return".into() } else { edges.join(", ") };
    format!("{heading}: {} => {exit}", actions.join(", ")).replace("  ", " ")
}

fn def_text(function: &Function, def: &Def) -> String {
    let verb = if def.certain { "def" } else { "maybe def" };
    let mut text = format!("{verb} {}", function.variables[def.variable]);
    for receive in &def.carries {
        text += &format!(" from {}", function.calls[*receive].callee);
    }
    text
}

fn edge_text(edge: &Edge) -> String {
    let target = format!("{}n{}", if edge.unwatched { "~" } else { "" }, edge.to);
    match &edge.outcome {
        EdgeOutcome::Always => target,
        EdgeOutcome::Case(Some((value, _))) => format!("case {value} {target}"),
        outcome => format!("{} {target}", format!("{outcome:?}").to_lowercase()),
    }
}

#[test]
fn the_arms_of_a_branch_meet_again() {
    check(
        "int f(int a) {
             int b = 0;
             if (a > 0)
                 b = a;
             return b;
         }",
        expect![[r#"
            f:
              n0 [1]: def a => n1
              n1 [2, 3]: test a, def b => true n3, false n2
              n2 [5]: use b => return
              n3 [4]: use a, def b => n2
        "#]],
    );
}

#[test]
fn each_operand_of_a_short_circuit_is_a_branch() {
    check(
        "int f(int a, int b, int c) {
             if (a && (b || !c))
                 return 1;
             return 0;
         }",
        expect![[r#"
            f:
              n0 [1]: def a, def b, def c => n1
              n1 [2]: test a => true n4, false n3
              n2 [3]: => return
              n3 [4]: => return
              n4 [2]: test b => true n2, false n5
              n5 [2]: test c => true n2, false n3
        "#]],
    );
}

#[test]
fn a_switch_falls_through_and_has_an_implicit_default() {
    check(
        "int f(int a) {
             switch (a) {
             case 1: a++;
             case 2: a *= 2; break;
             }
             return a;
         }",
        expect![[r#"
            f:
              n0 [1]: def a => n1
              n1 [2]: test a => case 1 n3, case 2 n4, default n2
              n2 [6]: use a => return
              n3 [3]: use a, def a => n4
              n4 [4]: use a, def a => n2
        "#]],
    );
}

#[test]
fn nested_loops_have_their_own_nodes_and_jumps() {
    check(
        "int f(int n) {
             int sum = 0;
             for (int i = 0; i < n; i++) {
                 if (i == 2) continue;
                 while (sum < i)
                     sum += 2;
             }
             return sum;
         }",
        expect![[r#"
            f:
              n0 [1]: def n => n1
              n1 [2, 3]: def sum, def i => n2
              n2 [3] in loop 0: test i, test n => true n4, false n5
              n3 [3] in loop 0: use i, def i => n2
              n4 [4] in loop 0: test i => true n6, false n7
              n5 [8]: use sum => return
              n6 [4] in loop 0: => n3
              n7 [5] in loop 1: test sum, test i => true n8, false n3
              n8 [6] in loop 1: use sum, def sum => n7
        "#]],
    );
}

#[test]
fn a_backward_goto_makes_a_loop_and_dead_code_has_no_node() {
    check(
        "int f(int n) {
         again:
             n--;
             if (n > 0) goto again;
             return n;
             n = 7;
         }",
        expect![[r#"
            f:
              n0 [1]: def n => n1
              n1 [3, 4] in loop 0: use n, test n, def n => true n2, false n3
              n2 [4] in loop 0: => n1
              n3 [5]: use n => return
        "#]],
    );
}

#[test]
fn a_library_call_reads_and_writes_as_the_libc_table_says() {
    check(
        "#include <stdio.h>
         #include <stdlib.h>
         int f(char *text) {
             int n;
             sscanf(text, \"%d\", &n);
             free(text);
             return n;
         }",
        expect![[r#"
            f:
              n0 [3]: def text => n1
              n1 [5]: use text, def n => n2
              n2 [6]: => n3
              n3 [7]: use n => return
        "#]],
    );
}

#[test]
fn a_wait_defines_the_buffer_of_its_receive_and_a_test_only_may() {
    check(
        "#include <mpi.h>
         int f(int out) {
             int in, done;
             MPI_Request request;
             MPI_Irecv(&in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
             MPI_Send(&out, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
             if (out) MPI_Wait(&request, MPI_STATUS_IGNORE);
             else MPI_Test(&request, &done, MPI_STATUS_IGNORE);
             return in;
         }",
        expect![[r#"
            f:
              n0 [2]: def out => n1
              n1 []: => n2
              n2 [5]: call MPI_Irecv, def request => n3
              n3 [6]: send out, call MPI_Send => n4
              n4 [7]: test out => true n6, false n7
              n5 [9]: use in => return
              n6 [7]: use request, call MPI_Wait, def in from MPI_Irecv, def request => n5
              n7 [8]: use request, call MPI_Test, maybe def in from MPI_Irecv, def request => n5
        "#]],
    );
}

#[test]
fn a_persistent_send_reads_its_buffer_when_it_is_started() {
    check(
        "#include <mpi.h>
         void f(int out) {
             MPI_Request request;
             MPI_Send_init(&out, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
             out = 2;
             MPI_Start(&request);
         }",
        expect![[r#"
            f:
              n0 [2]: def out => n1
              n1 []: => n2
              n2 [4]: call MPI_Send_init, def request => n3
              n3 [5]: def out => n4
              n4 [6]: use request, send out, call MPI_Start, def request => n5
              n5 []: => return
        "#]],
    );
}

#[test]
fn a_work_shared_nest_is_one_loop() {
    check_with(
        "test.c",
        &["-fopenmp"],
        "int f(int n) {
             int sum = 0;
             #pragma omp parallel for collapse(2) reduction(+ : sum)
             for (int i = 0; i < n; i++)
                 for (int j = 0; j < n; j++)
                     sum += i * j;
             return sum;
         }",
        expect![[r#"
            f:
              n0 [1]: def n => n1
              n1 [2, 4, 5]: use n, def sum => n2
              n2 [4] in loop 0: => true n3, false n4
              n3 [6] in loop 0: use sum, def sum, def i, def j => n2
              n4 [7]: use sum => return
              omp parallel for needs [Team, Fewer, More, Nested]
              threads share sum
        "#]],
    );
}

#[test]
fn other_threads_go_past_a_single_construct() {
    check_with(
        "test.c",
        &["-fopenmp"],
        "void f(int *out, int mine) {
             #pragma omp parallel private(mine)
             {
                 mine = 1;
                 #pragma omp single
                 mine = 2;
                 *out = mine;
             }
         }",
        expect![[r#"
            f:
              n0 [1]: => n1
              n1 []: => n2
              n2 [4]: def mine => n3, ~n4
              n3 [6]: def mine => n4
              n4 [7]: use mine => n5
              n5 []: => return
              omp parallel needs [Team, Nested]
              omp single needs [Team]
        "#]],
    );
}

#[test]
fn device_code_is_reported_as_not_measured() {
    check_with(
        "test.c",
        &["-fopenmp"],
        "int f(int a) {
             #pragma omp target map(a)
             if (a) a = 0;
             return a;
         }",
        expect![[r#"
            f:
              n0 [1]: def a => n1
              n1 []: use a, def a => n2
              n2 [4]: use a => return
              omp target needs []
            not measured at line 2: no probe can go into this `omp target`
        "#]],
    );
}

#[test]
fn a_call_in_a_try_block_may_leave_for_the_handler() {
    check_with(
        "test.cpp",
        &[],
        "int g(int);
         int f(int a) {
             try {
                 a = g(a);
             } catch (int error) {
                 return error;
             }
             return a;
         }",
        expect![[r#"
            f:
              n0 [2]: def a => n1
              n1 [4]: use a, call g => n3, throws ~n2
              n2 [5, 6]: def error => return
              n3 [4, 8]: def a => return
        "#]],
    );
}

#[test]
fn a_lambda_is_a_function_and_may_change_what_it_captures_by_reference() {
    check_with(
        "test.cpp",
        &[],
        "int f(int a) {
             auto add = [&](int b) {
                 a += b;
             };
             add(1);
             return a;
         }",
        expect![[r#"
            f:
              n0 [1]: def a => n1
              n1 [2, 5]: use a, call lambda, def a, def add => n2
              n2 [6]: use a => return
            f::lambda:
              n0 [2]: def b, def a => n1
              n1 [3]: use b, use a, def a => return
        "#]],
    );
}
