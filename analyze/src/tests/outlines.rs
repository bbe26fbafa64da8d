//! The steps and scopes that a function is turned into.

use std::fmt::Write;

use expect_test::{Expect, expect};

use super::support::{Mpi, with_parsed};
use crate::file_outlines::FileOutlines;
use crate::outline::{AccessMode, Action, Exit, ScopeKind};
use crate::place::{PathPart, Place};

fn describe_place(file: &FileOutlines, place: &Place) -> String {
    let describe_part = |part: &PathPart| match part {
        PathPart::Field(name) => format!(".{name}"),
        PathPart::First => "[0]".into(),
        PathPart::Index(index) => format!("[{}]", file.constants.spell(index)),
        PathPart::UnknownElement => "[?]".into(),
    };
    place.root.name.clone() + &place.path.iter().map(describe_part).collect::<String>()
}

fn describe_scope(file: &FileOutlines, kind: &ScopeKind) -> String {
    let spell = |tree| file.constants.spell(tree);
    match kind {
        ScopeKind::Body => "body".into(),
        ScopeKind::Branch { test, .. } => format!("branch on {}", spell(test)),
        ScopeKind::Arm(labels) => labels.iter().fold("arm".into(), |text, label| text + " " + &spell(label)),
        ScopeKind::Loop(repeated) => match repeated.counter {
            Some(counter) => format!(
                "loop of {} from {} to {} by {:?}",
                counter.variable.name,
                spell(counter.first),
                spell(counter.limit),
                counter.stride
            ),
            None => "loop".into(),
        },
        ScopeKind::Directive(directive) => format!("omp {}", directive.name),
    }
}

/// Lists the steps of the last function in `source`, indented by scope.
fn check(source: &str, expected: Expect) {
    let dump = with_parsed(Mpi::Mpich, source, |parsed| {
        let file = FileOutlines::new(parsed);
        let outline = file.outlines.last().unwrap();
        let mut dump = String::new();
        for (index, step) in outline.steps.iter().enumerate().skip(1) {
            let text = match &step.action {
                Action::Enter => describe_scope(&file, &outline.scopes[step.scope].kind),
                Action::Access(access) => {
                    let verb = match access.mode {
                        AccessMode::Declare => "declare",
                        AccessMode::Read => "read",
                        AccessMode::Write => "write",
                        AccessMode::Update => "update",
                        AccessMode::AddressTaken => "take the address of",
                    };
                    format!("{verb} {}", describe_place(&file, &access.place))
                }
                Action::Call(call) => format!("call {}", call.callee.name),
                Action::IndirectCall => "call through a pointer".into(),
                Action::Exit(Exit::Return(_)) => "return".into(),
                Action::Exit(Exit::Break) => "break".into(),
                Action::Exit(Exit::Continue) => "continue".into(),
                Action::Exit(Exit::Goto) => "goto".into(),
                Action::Exit(Exit::Abort) => "abort".into(),
            };
            let depth =
                outline.scopes_around(index).filter(|scope| outline.start(*scope) != index).count() - 1;
            writeln!(dump, "{}{text}", "  ".repeat(depth)).unwrap();
        }
        dump
    });
    expected.assert_eq(&dump);
}

#[test]
fn an_assignment_reads_its_value_and_its_subscripts_before_it_writes() {
    check(
        "struct cell { int mass; };
        void f(struct cell *cells, int i, int *p) { int n = *p; cells[i].mass += n; *(p - n) = 0; }",
        expect![[r#"
            read p[0]
            declare n
            read n
            read i
            update cells[i].mass
            read p
            read n
            write p[?]
        "#]],
    );
}

#[test]
fn a_directive_is_a_scope_around_its_statement_and_a_barrier_stands_alone() {
    check(
        "void f(int *a, int n) {
            #pragma omp parallel
            {
                #pragma omp barrier
                #pragma omp for
                for (int i = 0; i < n; i += 2) a[i] = 0;
            }
        }",
        expect![[r#"
            omp parallel
              omp barrier
              omp for
                declare i
                loop of i from 0 to n by Some(2)
                  read i
                  read n
                  read i
                  write a[i]
                  update i
        "#]],
    );
}

#[test]
fn a_branch_has_its_unwritten_arm_and_a_constant_test_makes_no_branch() {
    check(
        "void f(int x) {
            if (x) return;
            switch (x) { case 1: case 2: break; }
            if (0) x = 1; else do { x++; } while (0);
        }",
        expect![[r#"
            read x
            branch on x
              arm
                return
              arm
            read x
            branch on x
              arm 1 2
                break
              arm
            update x
        "#]],
    );
}

#[test]
fn a_call_is_followed_by_what_it_does_to_its_arguments() {
    check(
        "void unknown(int *changed, const int *kept);
        void f(int *a, int *b, MPI_Request request) {
            MPI_Allreduce(a, b, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            memcpy(a, b, 4);
            unknown(a, b);
            exit(1);
        }",
        expect![[r#"
            call MPI_Allreduce
            read a[0]
            write b[0]
            call MPI_Wait
            update request
            call memcpy
            read b[0]
            write a[0]
            call unknown
            read b[0]
            take the address of a[0]
            call exit
            abort
        "#]],
    );
}

#[test]
fn a_container_is_subscripted_like_an_array_and_updated_when_it_grows() {
    check(
        "#include <vector>\nvoid f(std::vector<int> &v, int i) { v[i] = 1; v.push_back(2); }",
        expect![[r#"
        read i
        write v[i]
        call push_back
        update v
    "#]],
    );
}
