//! The C++ and CMake files that tests are built with.

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../harness/", $name)))),*] };
}

/// The names and texts of those that go with the tests.
pub const DELIVERED: [(&str, &str); 7] = files![
    "vali_test.hpp",
    "vali_test.cpp",
    "vali_parallel.hpp",
    "vali_parallel.cpp",
    "vali_values.hpp",
    "vali_values.cpp",
    "vali_tests.cmake"
];
/// Those that only vali's own builds have.
pub const OWN: [(&str, &str); 3] = files!["vali_driver.hpp", "vali_driver.cpp", "vali_mutant.cpp"];

/// Their folder, in that of the tests.
pub const FOLDER: &str = "harness";

/// Which `main` a program gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Main {
    Driver,
    Tests,
}

impl Main {
    pub fn sources(self) -> [&'static str; 4] {
        let main = if self == Main::Driver { "vali_driver.cpp" } else { "vali_test.cpp" };
        [main, "vali_parallel.cpp", "vali_values.cpp", "vali_mutant.cpp"]
    }
}
