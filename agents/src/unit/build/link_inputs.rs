//! What a test program is made of, besides its own file and the harness.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vali_front::lexer::Span;
use vali_front::tree::Tree;
use vali_front::{Compilation, Compiler, Language, PATH_OPTIONS, Parsed};

use vali_front::compile_db::sibling;

/// Each with its value.
pub type Options = Vec<Vec<String>>;

/// These belong to the user's own build, or would keep GoogleTest from compiling.
const DROPPED: [&str; 13] = [
    "-g",
    "-flto",
    "-fno-fat-lto",
    "-fsanitize",
    "--coverage",
    "-fprofile",
    "-ftest-coverage",
    "-fvisibility",
    "-pg",
    "-fdiagnostics",
    "-pipe",
    "-save-temps",
    "-x",
];
const TOO_OLD: [&str; 7] = ["++98", "++03", "++0x", "++11", "-ansi", "-fno-exceptions", "-fno-rtti"];

/// A file of the user's, compiled by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub file: PathBuf,
    pub is_cxx: bool,
    pub options: Options,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkInputs {
    /// The file under test, as its own build compiles it.
    pub subject: Part,
    /// The C++ compiler's command. The C compiler is its sibling.
    pub compiler: Vec<String>,
    /// For the tests' own file.
    pub options: Options,
    /// The tests include the subject. Otherwise the first part holds it.
    pub includes_subject: bool,
    pub parts: Vec<Part>,
    pub libraries: Options,
    /// What `MPI_Init_thread` is asked for; none without MPI.
    pub thread_level: Option<String>,
}

fn texts(options: &[Vec<OsString>]) -> Options {
    options.iter().map(|option| option.iter().map(|word| word.to_string_lossy().into()).collect()).collect()
}

pub fn is_openmp(option: &[String]) -> bool {
    option[0].starts_with("-fopenmp") || option[0] == "-qopenmp"
}

/// A file's name as a part of an identifier.
pub fn stem(file: &Path) -> String {
    let word = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    file.file_stem().unwrap_or_default().to_string_lossy().chars().map(word).collect()
}

/// Whether a parallel region that has no part for its first thread alone holds an MPI call. Some of vali's checks
/// need a single calling thread, so the higher level is asked for only then.
fn threads_call_mpi(parsed: &Parsed) -> bool {
    let source = &parsed.source;
    let has = |span: &Span, word: &str| {
        Vec::from_iter(
            source
                .pragmas_in(span.clone())
                .iter()
                .filter(|own| own.directive().is_some_and(|own| own.is(word))),
        )
    };
    let calls_mpi = |tree: &Tree| {
        tree.callee().is_some_and(|callee| callee.name.starts_with("MPI_") && callee.name != "MPI_Wtime")
    };
    parsed.functions_in_file().filter_map(|function| function.body.as_ref().ok()).any(|body| {
        let regions = has(&body.span, "parallel")
            .into_iter()
            .filter_map(|pragma| body.all().find(|tree| tree.span.start >= pragma.span.end));
        regions.into_iter().any(|region| {
            region.all().any(calls_mpi)
                && has(&region.span, "master").is_empty()
                && has(&region.span, "masked").is_empty()
        })
    })
}

impl Part {
    /// A `main` in it gets another name.
    pub fn new(compilation: &Compilation, has_main: bool) -> Part {
        let mut options = texts(&compilation.options);
        options.retain(|option| !DROPPED.iter().any(|start| option[0].starts_with(start)));
        options.extend(has_main.then(|| vec![format!("-Dmain=main_of_{}", stem(&compilation.file))]));
        Part { file: compilation.file.clone(), is_cxx: compilation.language == Language::Cxx, options }
    }

    pub fn language(&self) -> Language {
        if self.is_cxx { Language::Cxx } else { Language::C }
    }
}

impl LinkInputs {
    /// With the subject as its only part.
    pub fn new(parsed: &Parsed) -> LinkInputs {
        let compilation = &parsed.compilation;
        let subject =
            Part::new(compilation, parsed.functions_in_file().any(|function| function.name == "main"));
        let is_shared = |option: &Vec<String>| {
            let word = &option[0];
            let is_for_headers = PATH_OPTIONS.contains(&&**word)
                || ["-D", "-U", "-m"].iter().any(|start| word.starts_with(start));
            let is_dialect =
                subject.is_cxx && !word.starts_with("-O") && !TOO_OLD.iter().any(|end| word.ends_with(end));
            (is_for_headers || is_dialect || is_openmp(option)) && !word.starts_with("-Dmain=")
        };
        let mut options = Vec::from_iter(subject.options.iter().filter(|option| is_shared(option)).cloned());
        options.push(vec![
            "-iquote".into(),
            subject.file.parent().unwrap_or(Path::new("/")).to_string_lossy().into(),
        ]);
        // A macro of C code, such as `DOUBLE`, may be a name in MPI's C++ bindings.
        let skips = ["-DMPICH_SKIP_MPICXX", "-DOMPI_SKIP_MPICXX"].map(|option| vec![option.into()]);
        options.extend(skips.into_iter().filter(|_| !subject.is_cxx));
        let compiler = sibling(&compilation.compiler, Language::Cxx);
        let mut link_inputs = LinkInputs {
            compiler: compiler.words().iter().map(|word| word.to_string_lossy().into()).collect(),
            options,
            includes_subject: false,
            parts: Vec::new(),
            libraries: texts(&compilation.libraries),
            thread_level: None,
            subject: subject.clone(),
        };
        link_inputs.thread_level = threads_call_mpi(parsed).then(|| "MPI_THREAD_MULTIPLE".into());
        link_inputs.add(subject, parsed.source.has_mpi);
        link_inputs
    }

    pub fn add(&mut self, part: Part, has_mpi: bool) {
        if !self.has_openmp() {
            self.options.extend(part.options.iter().find(|option| is_openmp(option)).cloned());
        }
        if has_mpi {
            self.thread_level.get_or_insert("MPI_THREAD_FUNNELED".into());
        }
        self.parts.push(part);
    }

    /// The subject's code is then compiled with the tests, at its own level of optimization.
    pub fn include_subject(&mut self) {
        self.parts.remove(0);
        self.options
            .extend(self.subject.options.iter().filter(|option| option[0].starts_with("-O")).cloned());
        self.includes_subject = true;
    }

    pub fn has_openmp(&self) -> bool {
        self.options.iter().any(|option| is_openmp(option))
    }

    /// The libraries, and the options that bring others.
    pub fn link_options(&self) -> Options {
        let brings = |option: &&Vec<String>| is_openmp(option) || option[0].starts_with("-stdlib");
        self.options.iter().filter(brings).chain(&self.libraries).cloned().collect()
    }

    pub fn compiler(&self, language: Language) -> Compiler {
        match &self.compiler[..] {
            [program] => sibling(&Compiler::named(Language::Cxx, program.as_ref()), language),
            _ => Compiler::from_environment(language),
        }
    }

    pub fn compilation(&self, part: &Part) -> Compilation {
        let options = part.options.iter().map(|option| option.iter().map(OsString::from).collect()).collect();
        let language = part.language();
        Compilation {
            file: part.file.clone(),
            language,
            compiler: self.compiler(language),
            options,
            libraries: Vec::new(),
        }
    }

    /// With each path that it names changed.
    pub fn relocated(&self, moved: &dyn Fn(&Path) -> PathBuf) -> LinkInputs {
        let word = |word: &String| moved(word.as_ref()).to_string_lossy().into_owned();
        let option = |option: &Vec<String>| match &option[..] {
            [flag, path]
                if PATH_OPTIONS.contains(&&**flag) && (path.contains('/') || !flag.starts_with("-inc")) =>
            {
                vec![flag.clone(), word(path)]
            }
            [input] if !input.starts_with('-') => vec![word(input)],
            _ => option.clone(),
        };
        let all = |options: &Options| options.iter().map(option).collect();
        let part =
            |part: &Part| Part { file: moved(&part.file), is_cxx: part.is_cxx, options: all(&part.options) };
        LinkInputs {
            subject: part(&self.subject),
            options: all(&self.options),
            parts: self.parts.iter().map(part).collect(),
            libraries: all(&self.libraries),
            ..self.clone()
        }
    }
}
