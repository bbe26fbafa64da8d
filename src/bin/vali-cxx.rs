//! The drop-in C++ compiler.

fn main() -> std::process::ExitCode {
    vali::main_of("vali-c++", || vali::compile(vali_front::Language::Cxx))
}
