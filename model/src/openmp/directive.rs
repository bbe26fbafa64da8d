//! An OpenMP directive, and what its name says about the threads that run its construct.
//!
//! ```text
//! #pragma omp parallel for reduction(+: sum) nowait
//!             `-- name --' `-------- clauses ------'
//! ```

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directive {
    /// Its words, such as `parallel for`.
    pub name: String,
    /// What stands in parentheses after the name, as in `critical(update)`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub argument: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clauses: Vec<Clause>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clause {
    pub name: String,
    /// What stands in its parentheses, with macros expanded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub argument: Option<String>,
}

impl Directive {
    /// Whether `word` is one of the words of its name. A `parallel for` is both `parallel` and `for`.
    pub fn is(&self, word: &str) -> bool {
        self.name.split(' ').any(|part| part == word)
    }

    /// Whether it has a clause of this name.
    pub fn has(&self, name: &str) -> bool {
        self.clauses.iter().any(|clause| clause.name == name)
    }

    /// The argument of each clause of this name.
    pub fn arguments<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.clauses.iter().filter(move |clause| clause.name == name);
        named.filter_map(|clause| clause.argument.as_deref())
    }

    /// Whether it makes a team of threads, or a league of teams.
    pub fn forks(&self) -> bool {
        self.is("parallel") || self.is("teams")
    }

    /// Whether it makes explicit tasks.
    pub fn makes_tasks(&self) -> bool {
        self.is("task") || self.is("taskloop")
    }

    /// Whether a team or a league divides its work.
    pub fn shares_work(&self) -> bool {
        ["for", "sections", "single", "distribute", "loop"].iter().any(|word| self.is(word))
    }

    /// Whether the threads of the team around the construct wait for each other at its end. The barrier
    /// of a `parallel` construct doesn't count, since it holds only the team that the construct makes.
    pub fn has_barrier(&self) -> bool {
        let ends_in_barrier = ["for", "sections", "single"].iter().any(|word| self.is(word));
        !self.is("parallel") && (self.is("barrier") || (ends_in_barrier && !self.has("nowait")))
    }

    /// Whether the construct ends only once tasks are complete: those made before it, or inside it.
    pub fn awaits_tasks(&self) -> bool {
        self.has_barrier()
            || self.is("taskgroup")
            || self.is("taskwait")
            || (self.is("taskloop") && !self.has("nogroup"))
    }
}
