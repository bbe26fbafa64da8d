//! What the compiler's predefined macros, such as `__cplusplus` and `_OPENMP`, say about a compilation.

/// The language and the target of a compilation.
#[derive(Clone, Copy, Default)]
pub struct Dialect {
    /// The year of the C++ standard; 0 for C.
    pub cxx: u32,
    /// The year of the C standard; 0 for C++ and for C89.
    pub c: u32,
    pub openmp: bool,
    pub openacc: bool,
    pub optimizes: bool,
    /// The compiler may reorder floating-point arithmetic, as under `-ffast-math`.
    pub reassociates: bool,
    /// The target of the file, or of one of its functions, has fused multiply-add instructions.
    pub has_fma: bool,
    /// The major version of the gcc that the compiler is, or passes for.
    gnu: u32,
    pub is_clang: bool,
    is_x86_64: bool,
    /// Something rules out probes in assembly: another compiler, 32-bit pointers, extra registers or an option.
    pub forbids_assembly: bool,
}

impl Dialect {
    /// Takes in one `#define` line of the preprocessor's output.
    pub(super) fn learn(&mut self, definition: &[u8]) {
        let year = |value: &[u8]| std::str::from_utf8(value.get(..4)?).ok()?.parse().ok();
        self.cxx = definition.strip_prefix(b"#define __cplusplus ").and_then(year).unwrap_or(self.cxx);
        self.c = definition.strip_prefix(b"#define __STDC_VERSION__ ").and_then(year).unwrap_or(self.c);
        self.openmp |= definition.starts_with(b"#define _OPENMP ");
        self.openacc |= definition.starts_with(b"#define _OPENACC ");
        self.optimizes |= definition.starts_with(b"#define __OPTIMIZE__ ");
        self.reassociates |= definition.starts_with(b"#define __FAST_MATH__ ");
        self.has_fma |= definition.starts_with(b"#define __FP_FAST_FMA ");
        self.is_x86_64 |= definition.starts_with(b"#define __x86_64__ ");
        let number = |value: &[u8]| std::str::from_utf8(value).ok()?.trim().parse().ok();
        self.gnu = definition.strip_prefix(b"#define __GNUC__ ").and_then(number).unwrap_or(self.gnu);
        self.is_clang |= definition.starts_with(b"#define __clang__ ");
        let marks = [&b"__INTEL_COMPILER "[..], b"__NVCOMPILER ", b"__ILP32__ ", b"__APX_F__ "];
        let name = definition.strip_prefix(b"#define ").unwrap_or_default();
        self.forbids_assembly |= marks.iter().any(|mark| name.starts_with(mark));
    }

    /// Whether the `optimize` attribute adds to the command's options. Before gcc 12 it resets some, such as `-fwrapv`.
    pub fn takes_optimize_attribute(self) -> bool {
        !self.is_clang && self.gnu >= 12
    }

    /// Whether probes can be assembly. Before version 10, gcc allows none in a `constexpr` function.
    pub fn takes_assembly(self) -> bool {
        self.is_x86_64 && (self.is_clang || self.gnu >= 10) && !self.forbids_assembly
    }
}
