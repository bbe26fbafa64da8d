//! Snapshots of the trees that small C and C++ files become. Each test preprocesses its file with the
//! system's compiler and parses it with libclang, as vali does.

use std::fmt::Write;

use expect_test::{Expect, expect};
use vali_front::tree::{Dispatch, Kind, Tree};
use vali_front::{Compilation, Compiler, Language, Parsed};

fn parse(name: &str, source: &str) -> Parsed {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), source).unwrap();
    let mut compilation = Compilation::new(name.as_ref(), false, &[], folder.path());
    let program = if compilation.language == Language::C { "mpicc.mpich" } else { "mpicxx.mpich" };
    compilation.compiler = Compiler::named(compilation.language, program.as_ref());
    compilation.parse().unwrap()
}

/// A tree on one line, as `(Kind child child)`. A variable is its name, and casts are left out.
fn show(tree: &Tree) -> String {
    let tree = tree.bare();
    let label = match &tree.kind {
        Kind::Variable(variable) => variable.name.clone(),
        Kind::Integer(value) => value.to_string(),
        Kind::Declaration { variable, .. } => format!("let {}", variable.name),
        Kind::Member { name, .. } => format!(".{name}"),
        Kind::Binary(op) => format!("{op:?}"),
        Kind::Unary(op) => format!("{op:?}"),
        Kind::Function(callee) if callee.dispatch == Dispatch::Direct => callee.name.clone(),
        Kind::Function(callee) => format!("{}/{:?}", callee.name, callee.dispatch),
        Kind::Method(callee) => format!("{}/{:?}/{:?}", callee.name, callee.dispatch, callee.object),
        kind => format!("{kind:?}"),
    };
    let children: Vec<_> = tree.children.iter().map(show).collect();
    if children.is_empty() { label } else { format!("({label} {})", children.join(" ")) }
}

/// Checks each function of the file: its name and line, and then its statements or why it has none.
fn check(name: &str, source: &str, expected: Expect) {
    let parsed = parse(name, source);
    let mut text = String::new();
    for function in parsed.functions_in_file() {
        writeln!(text, "{} at line {}", function.name, parsed.source.place(function.offset).1).unwrap();
        match &function.body {
            Ok(body) => text.extend(body.children.iter().map(|statement| format!("  {}\n", show(statement)))),
            Err(reason) => writeln!(text, "  {reason}").unwrap(),
        }
    }
    expected.assert_eq(&text);
}

#[test]
fn the_tokens_tell_which_parts_a_for_header_has() {
    check(
        "a.c",
        "void f(int i) { for (i = 0;;) break; for (;; i = 0) continue; }",
        expect![[r#"
        f at line 1
          (For { init: true, test: false, step: false } (Assign(None) i 0) Break)
          (For { init: false, test: false, step: true } (Assign(None) i 0) Continue)
    "#]],
    );
}

#[test]
fn operators_are_told_apart_by_their_spelling() {
    check(
        "a.c",
        "int f(int a, int *p) { a += *p << 1; p[a--] = !a && ~a; return a ?: a % 2; }",
        expect![[r#"
        f at line 1
          (Assign(Some(Add)) a (Shl (Deref p) 1))
          (Assign(None) (Subscript p (Step { by: -1, postfix: true } a)) (And (Not a) (Complement a)))
          (Return (Elvis a (Rem a 2)))
    "#]],
    );
}

#[test]
fn macros_are_expanded_and_an_enumerator_is_its_value() {
    let source = "#define TWICE(x) (2 * (x))\n\
                  enum { TAG = 7 };\n\
                  int f(int a) { switch (a) { case TAG: return TWICE(a); default: return sizeof(char); } }";
    check(
        "a.c",
        source,
        expect![[r#"
        f at line 3
          (Switch a (Compound (Case 7 (Return (Mul 2 a))) (Default (Return Inert(Some(1))))))
    "#]],
    );
}

#[test]
fn a_function_that_clang_rejects_has_a_reason_and_spares_the_others() {
    check(
        "a.c",
        "int bad(void) { return missing; }\nint good(void) { return 1; }",
        expect![[r#"
        bad at line 1
          clang cannot parse it: use of undeclared identifier 'missing'
        good at line 2
          (Return 1)
    "#]],
    );
}

#[test]
fn an_mpi_header_is_left_to_clang_and_gives_its_constants() {
    let parsed = parse("a.c", "#include <mpi.h>\nvoid f(void) { MPI_Barrier(MPI_COMM_WORLD); }");
    assert!(parsed.source.has_mpi);
    assert_eq!(parsed.functions.len(), 1);
    let call = &parsed.functions[0].body.as_ref().unwrap().children[0];
    assert!(call.callee().is_some_and(|callee| callee.name == "MPI_Barrier" && callee.foreign));
    // MPICH's mpi.h defines MPI_ANY_SOURCE as -2.
    assert_eq!(parsed.constants[0], ("MPI_ANY_SOURCE", Kind::Integer(-2)));
}

#[test]
fn methods_constructors_and_operators_are_all_calls() {
    let source = "struct Grid { Grid(int); int size() const; void grow(); virtual void draw(); int &operator[](int); };\n\
                  void f(Grid &other) { Grid grid(3); grid.grow(); other.draw(); grid[0] = grid.size(); }";
    check(
        "a.cpp",
        source,
        expect![[r#"
        f at line 2
          (Declarations (let grid (Call Grid/Implicit 3)))
          (Call (grow/Direct/Changes grid))
          (Call (draw/Virtual/Changes other))
          (Assign(None) (Call (operator[]/Implicit/Exposes grid) 0) (Call (size/Direct/Reads grid)))
    "#]],
    );
}

#[test]
fn a_header_may_hold_a_statement_or_a_declaration() {
    let source = "int next();\n\
                  void f(int (&all)[2]) { if (int a = next(); a > 0) return; while (int b = next()) ; for (int c : all) ; }";
    check(
        "a.cpp",
        source,
        expect![[r#"
        f at line 2
          (Headed (Declarations (let a (Call next))) (If (Gt a 0) Return))
          (While (Declared (let b (Call next)) b) Null)
          (RangeFor let c all Null)
    "#]],
    );
}

#[test]
fn a_lambda_is_a_function_and_a_call_in_a_template_stays_open() {
    let source = "namespace ns { template <class T> void f(T value) {\n\
                  auto run = [&] { value.step(); };\n\
                  use(value, run); } }";
    check(
        "a.cpp",
        source,
        expect![[r#"
        ns::f at line 1
          (Declarations (let run (Lambda { by_reference: true } (Compound (Call (step/Open/Unknown value))))))
          (Call use/Open value run)
        ns::f::lambda at line 2
          (Call (step/Open/Unknown value))
    "#]],
    );
}

#[test]
fn the_interface_spells_signatures_as_cxx_would() {
    let source = "#include <mpi.h>\n\
                  typedef struct { double x[3]; } point;\n\
                  static double norm(const point *p, MPI_Comm comm, int scale(int)) { return p->x[0]; }";
    let interface = parse("a.c", source).interface;
    let norm = &interface.functions["norm"];
    assert_eq!(norm.signature(), "double norm(const point *p, MPI_Comm comm, int (*scale)(int))");
    assert!(!norm.is_exported);
    assert_eq!(interface.records["point"].fields[0].ty.declare("x"), "double x[3]");
}

#[test]
fn a_target_attribute_or_pragma_may_bring_fused_arithmetic() {
    let has_fma = |head: &str| {
        parse("kernel.c", &format!("{head} int one(void) {{ return 1; }}\n")).source.dialect.has_fma
    };
    assert!(has_fma("__attribute__((target_clones(\"default\", \"arch=haswell\")))"));
    assert!(has_fma("#pragma GCC target(\"avx2,fma\")\n"));
    assert_eq!(has_fma("__attribute__((target(\"sse4.2\")))"), has_fma(""));
}
