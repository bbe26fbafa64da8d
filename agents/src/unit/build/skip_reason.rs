//! Why a function gets no tests. `vali gen` prints the reason after the function's name.

use std::fmt;

use crate::unit::plan::UnmakeableParameter;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SkipReason {
    IsMain,
    NotPublic,
    Variadic,
    Destructor,
    /// The function calls the named function, which starts or ends MPI.
    StartsOrEndsMpi(String),
    /// The function calls the named function, which could do harm outside the scratch folder.
    CallsHarmful(String),
    Parameter(UnmakeableParameter),
    /// None of the user's files defines this symbol.
    MissingSymbol(String),
    /// Holds the linker's first error.
    DoesNotLink(String),
    /// Holds the compiler's first error.
    DoesNotCompile(String),
    /// Every call that the search tried has failed.
    NoCallWorks {
        tried: usize,
        first_fault: String,
    },
    /// Calls work, but none has a result that stays the same from run to run.
    NothingToAssert,
    /// Its tests would pass with every mutant of its result.
    KillsNoMutant,
    /// Real runs have called it, but that gave no test. This holds the cause, and the step that would help.
    RecordedCallsFail(String),
    /// There were candidate tests, and the critic refused them all.
    RefusedByCritic,
}

impl SkipReason {
    /// Whether the function could be tested, and only vali's own way of making its arguments has failed.
    /// A language model may then do better.
    pub fn is_about_arguments(&self) -> bool {
        matches!(
            self,
            SkipReason::Parameter(_) | SkipReason::DoesNotCompile(_) | SkipReason::RecordedCallsFail(_)
        )
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use SkipReason::*;
        match self {
            IsMain => write!(f, "it is a whole program; see `vali gen -- PROGRAM`"),
            NotPublic => write!(f, "it is not public; record a run that calls it"),
            Variadic => write!(f, "it takes any number of arguments"),
            Destructor => write!(f, "it is a destructor, which runs in its class's other tests"),
            StartsOrEndsMpi(name) => write!(f, "it calls {name}, which a test does itself"),
            CallsHarmful(name) => write!(f, "it calls `{name}`, which is not safe with made-up arguments"),
            Parameter(parameter) => write!(f, "{parameter}"),
            MissingSymbol(symbol) => write!(
                f,
                "it needs `{symbol}`, which none of the other files defines; name its library after `--`"
            ),
            DoesNotLink(error) => write!(f, "it doesn't link: {error}"),
            DoesNotCompile(error) => write!(f, "no call of it compiles: {error}; record a run that calls it"),
            NoCallWorks { tried, first_fault } => {
                write!(
                    f,
                    "none of the {tried} calls that were tried works; the first {first_fault}; record a run that calls it"
                )
            }
            NothingToAssert => write!(f, "a test can see nothing steady of what it does"),
            KillsNoMutant => write!(
                f,
                "on made-up arguments, no test notices a wrong result; record a run that calls it, or raise --budget"
            ),
            RecordedCallsFail(cause) => write!(f, "{cause}"),
            RefusedByCritic => write!(f, "none of its tests satisfied the critic"),
        }
    }
}
