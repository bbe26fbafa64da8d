//! Decides which functions lose their probes when the probed text does not compile. Whatever builds with the
//! user's compiler must build with vali, so the driver calls this and compiles again until it succeeds.

use std::collections::BTreeMap;

use vali_front::Definition;
use vali_front::diagnostics::Diagnostic;

use super::translation::Translation;

/// Whether an error may come from a probe in a function that the compiler evaluated while compiling.
///
/// The compiler reports such an error where it needs the value, such as at an array's size or a
/// `static_assert`. That is often outside all functions, so only the wording points to the cause. gcc and
/// clang word it in many ways, but all have "constant", "constexpr" or "consteval". A wrong guess costs only
/// one more compile.
fn is_about_constant_evaluation(error: &Diagnostic) -> bool {
    error.message.contains("const")
}

impl Translation {
    /// Takes the probes from the functions that the compiler's `errors` blame. Says whether any were left to
    /// take.
    ///
    /// It blames the functions in which the errors lie. If there are none, and the first error is about
    /// constant evaluation, it blames the `constexpr` functions. Failing that too, it blames all functions.
    pub fn exclude_failing_functions(&mut self, errors: &[Diagnostic]) -> bool {
        let mut blamed = BTreeMap::new();
        for error in errors {
            if let Some(index) = self.function_around(error) {
                blamed.entry(index).or_insert(error.message);
            }
        }
        if blamed.is_empty() {
            return self.exclude_without_place(errors.first());
        }
        for (index, message) in blamed {
            self.exclude(index, message);
        }
        true
    }

    /// As [`Self::exclude_failing_functions`], but it ignores where the `error` lies.
    pub fn exclude_without_place(&mut self, error: Option<&Diagnostic>) -> bool {
        let mut suspects: Vec<usize> = self.measured().map(|(index, _)| index).collect();
        let is_constexpr = |index: &usize| self.declarations.functions[*index].constexpr;
        if error.is_some_and(is_about_constant_evaluation) && suspects.iter().any(is_constexpr) {
            suspects.retain(is_constexpr);
        }
        for index in &suspects {
            self.exclude(*index, error.map_or("no reason given", |error| error.message));
        }
        !suspects.is_empty()
    }

    /// The functions that still have probes, each with its index.
    fn measured(&self) -> impl Iterator<Item = (usize, &Definition)> {
        self.declarations.functions.iter().enumerate().filter(|(index, _)| self.functions[*index].is_ok())
    }

    /// The index of the innermost function with probes whose lines hold `error`.
    fn function_around(&self, error: &Diagnostic) -> Option<usize> {
        let line = error.line?;
        let file = vali_front::canonical(error.file.as_ref());
        let holds_error = |(_, definition): &(usize, &Definition)| {
            let (its_file, first_line) = self.source.presumed_place(definition.span.start);
            let (_, last_line) = self.source.presumed_place(definition.span.end);
            its_file == file.to_string_lossy() && (first_line..=last_line).contains(&line)
        };
        self.measured()
            .filter(holds_error)
            .min_by_key(|(_, definition)| definition.span.len())
            .map(|(index, _)| index)
    }

    fn exclude(&mut self, index: usize, message: &str) {
        let reason = format!("it does not compile with probes: {message}");
        tracing::debug!("{} gets no probes: {reason}", self.declarations.functions[index].name);
        self.functions[index] = Err(reason);
    }
}
