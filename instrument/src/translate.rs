//! One source file: from preprocessed text to a model, and on to the text with its probes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use vali_model::{Declarative, Expr, Global, Skipped, Unit};

use crate::linkage;
use crate::lower::{self, Context, Lowered};
use crate::probes::{self, Runtime};
use vali_front::Selection;
use vali_front::tree::{Kind, Tree, Type};
use vali_front::{self, Declarations, Definition, Language, Preprocessor, Source};

pub struct Translation {
    pub source: Source,
    /// See [`Unit::object_tree`].
    pub object_tree: Option<String>,
    path: String,
    declarations: Declarations,
    /// The definitions that the user's filters leave out.
    ignored: Vec<Definition>,
    /// For each other definition: ready for probes, or why not.
    functions: Vec<Result<Lowered, String>>,
    /// Code that is in no definition.
    lost: Vec<usize>,
    mpi: Option<vali_model::MpiConstants>,
    /// Why nothing in the file is measured.
    refusal: Option<String>,
}

impl Translation {
    /// Preprocesses, parses and lowers the file at `path`. Intermediate files go to `folder`.
    pub fn of_file(
        preprocessor: &Preprocessor,
        path: &Path,
        language: Language,
        folder: &Path,
    ) -> Result<Translation> {
        let (source, clang) = preprocessor.run(path, language, folder)?;
        let simd_only = preprocessor
            .arguments
            .has_word(|word| word.ends_with(b"openmp-simd") && !word.starts_with(b"-fno-"));
        Ok(Translation::new(
            path,
            source,
            &folder.join("analysis"),
            &clang,
            preprocessor.selection,
            simd_only,
        ))
    }

    /// `scratch` is a file that clang's copy may be written to.
    fn new(
        path: &Path,
        source: Source,
        scratch: &Path,
        clang: &[OsString],
        selection: &Selection,
        simd_only: bool,
    ) -> Translation {
        let path = vali_front::canonical(path).to_string_lossy().into_owned();
        let parsed = std::fs::write(scratch, &source.analysis)
            .map_err(Into::into)
            .and_then(|()| vali_front::parse(&source, scratch, clang));
        let refusal = parsed.as_ref().err().map(|error| format!("{error:#}"));
        let mut declarations = parsed.unwrap_or_default();
        let mut spans =
            Vec::from_iter(declarations.functions.iter().map(|definition| definition.span.clone()));
        spans.sort_by_key(|span| span.start);
        let is_selected =
            |definition: &Definition| selection.measures(source.place(definition.offset).0.as_ref());
        let ignored;
        (declarations.functions, ignored) = declarations.functions.into_iter().partition(is_selected);

        let vector_loops = lower::VectorLoops::find(&source, &declarations.functions, simd_only);
        let context = Context {
            source: &source,
            path: &path,
            constants: &declarations.constants,
            simd_only,
            functions: &spans,
            vector_loops: &vector_loops,
        };
        let for_devices = linkage::for_devices(&source);
        // Two lambdas of one function, for example, may have the same name and text.
        let mut twins = HashMap::<u64, u64>::new();
        let lower = |definition: &Definition| {
            if for_devices(definition) {
                return Err("it is declared for a device".into());
            }
            if let Some(offset) = vector_loops.caller_of(definition) {
                let line = source.place(offset).1;
                return Err(format!("probes in it could change how the loop at line {line} rounds"));
            }
            let mut lowered = lower::lower(&context, definition).map_err(|error| error.to_string())?;
            let fingerprint = lower::fingerprint(&source, definition, &lowered.function);
            let earlier = twins.entry(fingerprint).and_modify(|count| *count += 1).or_default();
            lowered.function.fingerprint = fingerprint.wrapping_add(*earlier);
            Ok(lowered)
        };
        let (functions, mpi) = (declarations.functions.iter().map(lower).collect(), context.mpi());
        let mut known = [&spans[..], &declarations.initializers].concat();
        known.sort_by_key(|span| span.start);
        let mut lost = if refusal.is_none() { lower::lost_code(&source, &known) } else { Vec::new() };
        lost.retain(|offset| selection.measures(source.place(*offset).0.as_ref()));
        Translation { source, object_tree: None, path, declarations, ignored, functions, lost, mpi, refusal }
    }

    /// One that only says why the file at `path` is not measured. `source` is that of an empty file.
    pub fn refused(path: &Path, source: Source, reason: &str) -> Translation {
        Translation {
            source,
            object_tree: None,
            path: path.to_string_lossy().into_owned(),
            declarations: Declarations::default(),
            ignored: Vec::new(),
            functions: Vec::new(),
            lost: Vec::new(),
            mpi: None,
            refusal: Some(reason.into()),
        }
    }

    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// Leaves alone the functions in which the compiler found errors, given as file, line and message.
    /// If it names none, that is those which it may run while compiling, and then all. Returns false if
    /// there was none left.
    pub fn retreat(&mut self, errors: &[(String, u32, String)]) -> bool {
        let mut blamed = BTreeMap::new();
        let measured =
            || self.declarations.functions.iter().enumerate().filter(|(i, _)| self.functions[*i].is_ok());
        for (file, line, message) in errors {
            let holds = |(_, definition): &(usize, &Definition)| {
                let first = self.source.presumed_place(definition.span.start);
                let last = self.source.presumed_place(definition.span.end);
                first.0 == file && (first.1..=last.1).contains(line)
            };
            let innermost = measured().filter(holds).min_by_key(|(_, definition)| definition.span.len());
            innermost.into_iter().for_each(|(index, _)| _ = blamed.entry(index).or_insert(&**message));
        }
        let message = errors.first().map_or("no reason given", |error| &error.2);
        for only_constexpr in [message.contains("const"), false] {
            if blamed.is_empty() {
                let suspects = measured().filter(|(_, definition)| definition.constexpr || !only_constexpr);
                blamed.extend(suspects.map(|(index, _)| (index, message)));
            }
        }
        for (index, message) in &blamed {
            self.functions[*index] = Err(format!("it does not compile with probes: {message}"));
        }
        !blamed.is_empty()
    }

    /// With `is_tuned`, it uses more of the compiler, to run faster.
    pub fn instrumented(&self, runtime: &Runtime, is_tuned: bool) -> Result<Vec<u8>> {
        let lowered = Vec::from_iter(self.functions.iter().flatten());
        let unmeasured = Vec::from_iter(self.unmeasured().map(|definition| &*definition.key));
        probes::instrumented(&self.source, &self.unit(), &lowered, &unmeasured, runtime, is_tuned)
    }

    /// The blob that [`Translation::instrumented`] embeds.
    pub fn model(&self) -> Result<Vec<u8>> {
        Ok(vali_model::blob::encode(&self.unit())?.1)
    }

    fn unmeasured(&self) -> impl Iterator<Item = &Definition> {
        let own = self.declarations.functions.iter().zip(&self.functions);
        own.filter(|(_, lowered)| lowered.is_err()).map(|(definition, _)| definition).chain(&self.ignored)
    }

    /// The model of the file.
    pub fn unit(&self) -> Unit {
        let lowered = &Vec::from_iter(self.functions.iter().flatten());
        let (source, declarations) = (&self.source, &self.declarations);
        let functions = Vec::from_iter(lowered.iter().map(|lowered| lowered.function.clone()));
        let files = BTreeSet::from_iter(functions.iter().map(|function| &function.files[0]));
        let texts = Vec::from_iter(
            files.into_iter().filter_map(|file| Some((file.clone(), std::fs::read(file).ok()?))),
        );
        let hashes =
            |hash: fn(&[u8]) -> u64| texts.iter().map(|(file, text)| (file.clone(), hash(text))).collect();
        let unseen = self.unmeasured().map(|definition| &definition.span).chain(&declarations.initializers);
        let mut pointed_to = linkage::called_unseen(declarations);
        pointed_to.extend(unseen.flat_map(|span| source.names(span)));
        pointed_to.extend(lowered.iter().flat_map(|lowered| &lowered.exposed).cloned());
        pointed_to.extend(linkage::attributed(source));
        pointed_to.extend(linkage::in_assembly(source));
        let mut exposed = linkage::mentioned(source, declarations, lowered);
        exposed.extend(linkage::in_template_arguments(source, declarations));
        exposed.extend(linkage::unseen_mpi(source, lowered));
        exposed.extend(pointed_to.iter().cloned());

        // A tentative definition may be followed by one with a value.
        let mut globals = BTreeMap::new();
        for (global, has_value) in declarations.globals.iter().filter_map(|tree| self.global(tree)) {
            if has_value || !globals.contains_key(&global.key) {
                globals.insert(global.key.clone(), global);
            }
        }
        Unit {
            source: self.path.clone(),
            folder: std::env::current_dir().ok().map(|folder| folder.to_string_lossy().into()),
            object_tree: self.object_tree.clone(),
            skipped: self.skipped(),
            globals: globals.into_values().collect(),
            exposed,
            pointed_to,
            loads_code: linkage::loads_code(source),
            mpi: self.mpi,
            candidates: linkage::candidates(declarations, &functions),
            declaratives: self.declaratives(),
            layouts: hashes(vali_model::source_text::layout),
            versions: hashes(Unit::version),
            functions,
        }
    }

    fn skipped(&self) -> Vec<Skipped> {
        let whole_file = |reason: &String| Skipped {
            function: None,
            file: self.path.clone(),
            line: 1,
            reason: reason.clone(),
            part: false,
        };
        let mut skipped = Vec::from_iter(self.refusal.as_ref().map(whole_file));
        for (definition, lowered) in self.declarations.functions.iter().zip(&self.functions) {
            let at = |offset: usize, reason: &String| {
                let ((file, line), function) = (self.source.place(offset), Some(definition.name.clone()));
                Skipped { function, file: file.into(), line, reason: reason.clone(), part: lowered.is_ok() }
            };
            match lowered {
                Ok(lowered) => {
                    skipped.extend(lowered.left_out.iter().map(|(offset, reason)| at(*offset, reason)))
                }
                Err(reason) => skipped.push(at(definition.offset, reason)),
            }
        }
        let lost = |offset: usize| {
            let ((file, line), reason) =
                (self.source.place(offset), "clang does not show the function around it".into());
            Skipped { function: None, file: file.into(), line, reason, part: true }
        };
        skipped.extend(self.lost.iter().copied().map(lost));
        skipped
    }

    fn declaratives(&self) -> Vec<Declarative> {
        let definitions = || self.declarations.functions.iter().chain(&self.ignored);
        let declarative = |pragma: &vali_front::pragma::Pragma| {
            let directive = pragma.directive().filter(|_| self.source.dialect.openmp)?;
            let (file, line) = self.source.place(pragma.span.start);
            let is_outside = definitions().all(|definition| !definition.span.contains(&pragma.span.start));
            is_outside.then(|| Declarative { directive, file: file.into(), line })
        };
        self.source.pragmas_in(0..usize::MAX).iter().filter_map(declarative).collect()
    }

    fn global(&self, tree: &Tree) -> Option<(Global, bool)> {
        let Kind::Declaration { variable, initialized } = &tree.kind else { return None };
        let value = if *initialized { tree.children.last().and_then(lower::constant) } else { Some(0) };
        let initial = value.filter(|_| tree.ty != Type::Handle).map_or(Expr::Unknown, Expr::Const);
        let key = lower::global_key(variable, &self.path);
        Some((Global { name: variable.name.clone(), key, initial }, *initialized))
    }
}
