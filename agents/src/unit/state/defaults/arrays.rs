//! Fills the empty arrays that belong to an option. A count such as `weight_count` can't be raised while `weights` is
//! empty, so a trial that fails is repeated with made-up values in the empty arrays that the function names.

use vali_front::Source;

/// The recorder's function. It gives a new block of [`LENGTH`] made-up numbers, each of so many bytes.
pub const DECLARATION: &str = "void *vali_made_up(unsigned long, unsigned long) __asm__(\"vali_made_up\");";
/// What stands for the default and for the other value of such an array.
pub const EMPTY: &str = "empty";
pub const FILLED: &str = "filled";
/// A file of state holds only the values that a call reads, so a long array costs little.
const LENGTH: usize = 1 << 16;

/// A field or a global that holds floating-point numbers.
#[derive(Clone, Copy)]
pub struct Array {
    element: &'static str,
    /// It is a `std::vector` without an initializer, rather than a pointer.
    pub is_vector: bool,
}

/// Whether `default` is a null pointer, after preprocessing.
pub fn is_null(default: &str) -> bool {
    matches!(default, "0" | "__null" | "nullptr" | "((void*)0)")
}

impl Array {
    /// The array that the name at `token` declares, if that is in a class or outside any function.
    pub fn declared_at(source: &Source, token: usize) -> Option<Array> {
        let before = |count: usize| source.token(token.wrapping_sub(count));
        let element = ["double", "float"].into_iter().find(|element| before(2) == element.as_bytes())?;
        let is_vector = before(4) == b"vector" && before(1) == b">" && source.token(token + 1) == b";";
        (is_vector || before(1) == b"*").then_some(Array { element, is_vector })
    }

    /// The expression that gives the array `name` its values if the run asks for that, and else leaves it empty.
    pub fn initializer(self, name: &str) -> String {
        let element = self.element;
        let made_up = format!("({element} *)vali_made_up({LENGTH}, sizeof({element}))");
        let is_filled = format!("vali_default(\"{name} {EMPTY}\")");
        if !self.is_vector {
            return format!("({is_filled} ? {made_up} : ({element} *)0)");
        }
        let vector = format!("std::vector<{element}>");
        format!(
            "{is_filled} ? [] {{ {element} *first = {made_up}; return {vector}(first, first + {LENGTH}); }}() : {vector}()"
        )
    }
}
