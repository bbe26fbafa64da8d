//! The harness: the C++ and CMake files that tests are built with. They are in `agents/harness`, and are
//! compiled into vali as text.

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../harness/", $name)))),*] };
}

/// The names and texts of the files that are copied into the folder of tests. vali never overwrites a copy, so
/// generated tests must keep compiling with the copies that earlier versions delivered.
pub const DELIVERED: [(&str, &str); 8] = files![
    "vali_fixtures.hpp",
    "vali_test.hpp",
    "vali_test.cpp",
    "vali_parallel.hpp",
    "vali_parallel.cpp",
    "vali_values.hpp",
    "vali_values.cpp",
    "vali_tests.cmake"
];
/// Those that are copied with the first test that loads a recorded state. Only such tests are linked with them.
pub const FOR_STATE: [(&str, &str); 7] = files![
    "vali_state.hpp",
    "vali_state.cpp",
    "vali_state_clock.hpp",
    "vali_state_handles.hpp",
    "vali_state_output.hpp",
    "vali_state_text.hpp",
    "vali_mpi_handles.h"
];
pub const STATE_SOURCE: &str = "vali_state.cpp";
/// The names and texts of the files that only vali's builds use.
pub const INTERNAL: [(&str, &str); 4] = {
    let [header, source, capture] = files!["vali_driver.hpp", "vali_driver.cpp", "vali_capture.cpp"];
    [header, source, capture, ("vali_mutant.cpp", vali_mutate::schemata::SUPPORT)]
};

/// The harness's folder, inside the folder of tests.
pub const FOLDER: &str = "harness";

/// Which `main` a test program gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Main {
    /// It runs the cases that its arguments describe, for the search.
    Driver,
    /// It runs GoogleTest's tests.
    Tests,
}

impl Main {
    /// The file that defines it.
    pub fn file(self) -> &'static str {
        match self {
            Main::Driver => "vali_driver.cpp",
            Main::Tests => "vali_test.cpp",
        }
    }

    /// All of the harness's files that such a program is linked with.
    pub fn sources(self) -> [&'static str; 5] {
        [self.file(), "vali_parallel.cpp", "vali_values.cpp", "vali_mutant.cpp", "vali_capture.cpp"]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use vali_model::mpi::{self, Kind, MpiFunction, Role, SendMode, Synchronization};

    use super::*;

    /// Each function that the PMPI layer wraps, with the macro that wraps it. One that is written out has `int`.
    fn wrappers() -> BTreeMap<&'static str, &'static str> {
        let (_, layer) = DELIVERED.iter().find(|(name, _)| *name == "vali_parallel.cpp").unwrap();
        let wrapper = |line: &'static str| {
            let (form, rest) = line.split_once(['(', ' '])?;
            let name = rest.split(['(', ',']).next()?;
            (!form.is_empty() && form != "//" && mpi::is_mpi_name(name)).then_some((name, form))
        };
        layer.lines().filter_map(wrapper).collect()
    }

    /// The functions of MPI 3 that pass `is_wanted`, and that none of the macros in `forms` wraps.
    /// Delivered tests must build with any MPI 3, so the layer wraps nothing newer.
    fn unwrapped(forms: &[&str], is_wanted: impl Fn(&MpiFunction) -> bool) -> Vec<&'static str> {
        let wrappers = wrappers();
        let is_wrapped = |name| wrappers.get(name).is_some_and(|form| forms.contains(form));
        let wanted = mpi::functions().filter(|function| function.since <= 3 && is_wanted(function));
        wanted.map(|function| function.name).filter(|name| !is_wrapped(*name)).collect()
    }

    const NONE: [&str; 0] = [];

    #[test]
    fn every_wrapper_is_of_a_function_that_mpi_3_has() {
        for name in wrappers().into_keys() {
            assert!(mpi::function(name).is_some_and(|function| function.since <= 3), "{name}");
        }
    }

    #[test]
    fn every_request_that_must_be_completed_is_tracked() {
        assert_eq!(unwrapped(&["STARTING", "int"], MpiFunction::is_nonblocking), NONE);
    }

    #[test]
    fn every_call_that_completes_or_frees_a_request_is_seen() {
        let completes = |function: &MpiFunction| {
            function.position(Role::Requests).is_some() && !function.starts_requests()
        };
        assert_eq!(unwrapped(&["COMPLETING"], completes), NONE);
    }

    #[test]
    fn every_wildcard_but_a_persistent_one_can_be_given_its_sender() {
        let takes_source = |function: &MpiFunction| function.position(Role::Source).is_some();
        assert_eq!(unwrapped(&["STARTING", "int"], takes_source), ["MPI_Recv_init"]);
    }

    /// Tests record these counts. To count other sends too would fail new tests in a folder with an older harness.
    #[test]
    fn every_standard_send_but_a_persistent_one_is_counted() {
        let is_standard = |function: &MpiFunction| function.send_mode() == Some(SendMode::Standard);
        assert_eq!(unwrapped(&["int"], is_standard), ["MPI_Send_init"]);
    }

    #[test]
    fn every_blocking_transfer_or_collective_is_named_when_a_rank_is_stuck_in_it() {
        let blocks = |function: &MpiFunction| {
            (function.kind == Kind::Transfer || function.is_collective()) && !function.makes_request()
        };
        assert_eq!(unwrapped(&["BLOCKING", "SYNCHRONIZING", "int"], blocks), NONE);
    }

    #[test]
    fn every_blocking_collective_waits_for_all_ranks_when_nothing_is_buffered() {
        let may_return_early = |function: &MpiFunction| {
            function.is_collective()
                && function.kind != Kind::Collective(Synchronization::All)
                && !function.makes_request()
        };
        assert_eq!(unwrapped(&["SYNCHRONIZING"], may_return_early), NONE);
    }
}
