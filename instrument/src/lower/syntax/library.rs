//! Recognises the compiler's builtins, and the functions of the C++ library that lowering treats specially.
//! What library functions do to their arguments is in [`vali_model::libc`].

/// Whether control may come back from the call a second time, along no edge of the graph.
pub fn returns_twice(name: &str) -> bool {
    matches!(name.trim_start_matches('_'), "setjmp" | "sigsetjmp" | "builtin_setjmp" | "getcontext" | "vfork")
}

/// Whether the compiler turns the call into plain instructions.
pub fn is_builtin(name: &str) -> bool {
    ["__builtin_", "__sync_", "__atomic_"].iter().any(|prefix| name.starts_with(prefix))
}

/// Whether a builtin only inspects its operands.
pub fn evaluates_nothing(name: &str) -> bool {
    let known = ["constant_p", "object_size", "dynamic_object_size", "classify_type", "assume"];
    name.strip_prefix("__builtin_").is_some_and(|name| known.contains(&name))
}

/// Whether a library function's result is its one argument, or points into it.
pub fn gives_its_argument(name: &str) -> bool {
    matches!(name, "move" | "forward" | "as_const" | "addressof" | "ref" | "cref" | "begin" | "end" | "data")
}

/// Whether a method of a container or smart pointer neither throws nor calls the user's code.
pub fn is_accessor(name: &str) -> bool {
    matches!(
        name,
        "operator[]"
            | "operator*"
            | "operator->"
            | "get"
            | "data"
            | "c_str"
            | "size"
            | "empty"
            | "length"
            | "begin"
            | "end"
            | "front"
            | "back"
    )
}

/// Whether a library function takes references only to hand them to a constructor.
pub fn only_forwards(name: &str) -> bool {
    name.starts_with("emplace")
        || name.starts_with("make_")
        || matches!(name, "pair" | "tuple" | "thread" | "insert")
}
