//! Writes the steps of a set-up as the lines of one test. The variables of all frames share one scope there, so some get
//! another name, and a member function's own members get their object.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use vali_front::Language;
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Storage, Tree};

use super::steps::{Step, StepForm, Steps, Variable};
use super::written_text::{Word, balanced_ends, written_words};
use crate::unit::cxx::{as_cxx, is_keyword};

/// The names that a test has for its own variables.
const RESERVED: [&str; 5] = ["state", "result", "team", "threads", "unbuffered"];
/// C converts the result of these functions to any pointer, and C++ does not.
const ALLOCATORS: [&str; 4] = ["malloc", "calloc", "realloc", "aligned_alloc"];

/// The object of a member function's call.
#[derive(Clone, Debug)]
pub struct Object {
    text: String,
    is_pointer: bool,
}

impl Object {
    /// What stands before the name of a member.
    pub fn access(&self) -> String {
        format!("{}{}", self.text, if self.is_pointer { "->" } else { "." })
    }

    pub fn address(&self) -> String {
        format!("{}{}", if self.is_pointer { "&*" } else { "&" }, self.text)
    }
}

/// Gives the lines of a source file.
pub type LinesOf<'a> = &'a dyn Fn(&str) -> std::rc::Rc<[String]>;

pub struct Speller<'a> {
    steps: &'a Steps<'a>,
    lines_of: LinesOf<'a>,
    names: BTreeMap<Variable, String>,
    /// For each frame, its object and the words that change in it.
    objects: Vec<Option<Object>>,
    replacements: Vec<HashMap<String, String>>,
}

impl<'a> Speller<'a> {
    /// `variables` are all those that the steps and the call name.
    pub fn new(steps: &'a Steps<'a>, variables: &BTreeSet<Variable>, lines_of: LinesOf<'a>) -> Speller<'a> {
        let mut speller = Speller {
            steps,
            lines_of,
            names: BTreeMap::new(),
            objects: Vec::new(),
            replacements: Vec::new(),
        };
        let mut taken = BTreeSet::from_iter(RESERVED.map(String::from));
        for variable in variables.iter().rev() {
            let Variable::Global(name) = variable else { break };
            taken.insert(name.clone());
        }
        for variable in variables {
            let Variable::Local(frame, written) = variable else { continue };
            let class = steps.frames[*frame].definition.name.rsplit("::").nth(1);
            let mut name = class.filter(|_| written == "this").map_or(written.clone(), str::to_lowercase);
            while is_keyword(&name) || class == Some(&name) || !taken.insert(name.clone()) {
                name += "_";
            }
            speller.names.insert(variable.clone(), name);
        }
        for frame in 0..steps.frames.len() {
            speller.objects.push(speller.object_of(frame));
            speller.replacements.push(speller.replacements_in(frame));
        }
        speller
    }

    /// The name that a local variable has in the test.
    pub fn name(&self, variable: &Variable) -> Option<&str> {
        self.names.get(variable).map(String::as_str)
    }

    /// What `this` is in a frame.
    fn object_of(&self, frame: usize) -> Option<Object> {
        let given = self.steps.frames[frame.checked_sub(1)?].object()?.bare();
        let variable = self.steps.local(frame, "this");
        match &variable {
            _ if given.is_this() => self.objects[frame - 1].clone(),
            Variable::Local(owner, _) => Some(Object {
                text: self.name(&variable)?.into(),
                is_pointer: *owner < frame && given.ty.points(),
            }),
            Variable::Global(_) => None,
        }
    }

    fn replacements_in(&self, frame: usize) -> HashMap<String, String> {
        let mut replacements = HashMap::new();
        let object = self.objects[frame].as_ref();
        for tree in self.steps.frames[frame].body.all() {
            let has_no_object =
                tree.children.first().is_some_and(|object| object.bare().is_this() && object.span.is_empty());
            let (name, replacement) = match &tree.kind {
                Kind::Member { name, .. } if has_no_object => {
                    (name, object.map(|object| object.access() + name))
                }
                Kind::Method(callee) if has_no_object => {
                    (&callee.name, object.map(|object| object.access() + &callee.name))
                }
                Kind::Variable(variable) if tree.is_this() => {
                    (&variable.name, object.map(|object| format!("({})", object.address())))
                }
                Kind::Variable(variable) if matches!(variable.storage, Storage::Global { .. }) => {
                    (&variable.name, Some(format!("{}{}", variable.scope, variable.name)))
                }
                Kind::Variable(variable) | Kind::Declaration { variable, .. } => {
                    (&variable.name, self.name(&self.steps.local(frame, &variable.name)).map(String::from))
                }
                _ => continue,
            };
            replacements.extend(replacement.map(|replacement| (name.clone(), replacement)));
        }
        replacements
    }

    /// Wraps each call of an allocator that has no cast.
    fn convert_allocations(words: &mut [Word]) {
        let texts = Vec::from_iter(words.iter().map(|word| word.text.clone()));
        for position in
            (1..texts.len()).filter(|at| ALLOCATORS.contains(&&*texts[*at]) && texts[at - 1] != ")")
        {
            if let Some(end) = balanced_ends(&texts, position + 1).next() {
                words[position].text.insert_str(0, "vali::untyped(");
                words[end - 1].text.push(')');
            }
        }
    }

    /// The text of `span` in a frame. Its later lines keep their indentation relative to the first.
    pub fn code(&self, frame: usize, span: &Span) -> Option<String> {
        let (source, parsed) = (self.steps.frames[frame].source(), self.steps.frames[frame].parsed);
        let (file, line) = source.place(span.start);
        let lines = (self.lines_of)(file);
        let mut words = written_words(source, span, &lines)?;
        let is_c = parsed.compilation.language == Language::C;
        if is_c {
            Speller::convert_allocations(&mut words);
        }
        let first_line = lines.get(line as usize - 1)?;
        let margin = first_line.len() - first_line.trim_start().len();
        let mut text = String::new();
        for Word { space, text: word } in &words {
            let is_qualified = text.ends_with('.') || text.ends_with("->") || text.ends_with("::");
            match space.rsplit_once('\n') {
                _ if text.is_empty() || space.is_empty() => {}
                Some((_, indentation)) => {
                    text += &format!("\n{}", " ".repeat(indentation.len().saturating_sub(margin)))
                }
                None => text += " ",
            }
            match self.replacements[frame].get(word).filter(|_| !is_qualified) {
                Some(replacement) => text += replacement,
                None if is_c && !word.starts_with(['"', '\'']) => text += &as_cxx(word),
                None => text += word,
            }
        }
        Some(text)
    }

    /// The object `tree` of a call in a frame.
    pub fn object(&self, frame: usize, tree: &Tree) -> Option<Object> {
        if tree.bare().is_this() {
            return self.objects[frame].clone();
        }
        // The span of a smart pointer's `operator->` ends with the arrow.
        let text = self.code(frame, &tree.span)?.trim_end_matches("->").into();
        Some(Object { text, is_pointer: tree.ty.points() })
    }

    /// `previous` is the step before, whose declaration this one may go on with.
    fn add_step(&self, text: &mut String, step: &Step, previous: Option<&Step>) -> Option<()> {
        let code = |span: &Span| self.code(step.frame, span);
        let statement = match &step.form {
            StepForm::Statement(span) => code(span)?,
            StepForm::Call(span) => code(span)? + ";",
            StepForm::Declarator { ty, declarator } => {
                let goes_on = previous.is_some_and(|previous| {
                    previous.frame == step.frame
                        && matches!(&previous.form, StepForm::Declarator { ty: other, .. } if other == ty)
                });
                if goes_on {
                    text.truncate(text.len() - ";\n".len());
                    format!(", {};", code(declarator)?)
                } else {
                    format!("{} {};", code(ty)?, code(declarator)?)
                }
            }
            StepForm::Binding { variable, ty: Some(ty), value } => {
                format!(
                    "{} = {};",
                    as_cxx(&ty.declare("@")).replace('@', self.name(variable)?),
                    code(&value.span)?
                )
            }
            StepForm::Binding { variable, ty: None, value } => {
                let Object { text, is_pointer } = self.object(step.frame, value)?;
                format!("auto &{} = {}{text};", self.name(variable)?, if is_pointer { "*" } else { "" })
            }
            StepForm::Jump => return None,
        };
        *text += &(statement + "\n");
        Some(())
    }

    /// The lines of all steps. It is `None` if a test can't hold one of them.
    pub fn lines(&self) -> Option<Vec<String>> {
        let mut text = String::new();
        let steps = &self.steps.steps;
        for (position, step) in steps.iter().enumerate() {
            self.add_step(&mut text, step, steps.get(position.wrapping_sub(1)))?;
        }
        Some(text.lines().map(String::from).collect())
    }
}

#[cfg(test)]
mod tests {
    use expect_test::{Expect, expect};

    use super::super::frames::Frame;
    use super::super::globals::GlobalUse;
    use super::*;
    use crate::unit::infer::tests::with_parsed;

    /// Writes the set-up of a chain of calls from `main` on. Each is given by its callee, and is on the line that has
    /// `/* CALLEE */`.
    fn check(file: &str, text: &str, callees: &[&str], expected: Expect) {
        expected.assert_eq(&with_parsed(file, text, |parsed| {
            let frame = |callee: &&str| {
                let line = text.lines().position(|line| line.contains(&format!("/* {callee} */"))).unwrap();
                Frame::at(parsed, &(parsed.compilation.file.clone(), line as u32 + 1), callee).unwrap()
            };
            let frames = Vec::from_iter(callees.iter().map(frame));
            let mut steps = Steps::before_call(&frames, &|_, _| GlobalUse::default()).unwrap();
            let variables = steps.keep_needed(&GlobalUse::default());
            let lines_of = |_: &str| text.lines().map(String::from).collect();
            let speller = Speller::new(&steps, &variables, &lines_of);
            let last = frames.len() - 1;
            let call = speller.code(last, &frames[last].call.span).unwrap();
            speller.lines().map_or("none".into(), |lines| format!("{}\n{call}\n", lines.join("\n")))
        }));
    }

    #[test]
    fn only_what_the_call_depends_on_is_kept_and_becomes_cxx() {
        let text = "#include <stdlib.h>\n#define CELLS 8\n\
            struct grid { double *cells; int new; };\n\
            int fill(struct grid *), report(const struct grid *), smooth(struct grid *, int);\n\
            int main(int argc, char **argv) {\n  \
              int unused = 3, result = 2, step;\n  \
              struct grid grid, *current = &grid;\n  \
              if (argc > 5) return 1;\n  \
              grid.cells = malloc(CELLS * sizeof(double));\n  \
              if (fill(&grid) != 0) return 2;\n  \
              report(&grid);\n  \
              for (int i = 0; i < CELLS; i++)\n    grid.new += i;\n  \
              for (step = result; step < 9; step++) smooth(current, step); /* smooth */\n\
            }\n";
        let expected = expect![[r#"
            int result_ = 2, step;
            struct grid grid, *current = &grid;
            grid.cells = vali::untyped(malloc(CELLS * sizeof(double)));
            fill(&grid);
            for (int i = 0; i < CELLS; i++)
              grid.new_ += i;
            step = result_;
            smooth(current, step)
        "#]];
        check("main.c", text, &["smooth"], expected);
    }

    #[test]
    fn the_statements_of_a_member_function_get_its_object_and_its_arguments() {
        let text = "struct Hydro { void advance(double); };\n\
            struct Driver {\n  Driver(int);\n  Hydro *hydro;\n  double dt;\n  void limit();\n  \
              void run(int cycles, double scale) {\n    \
                int zones = cycles * 2;\n    dt = scale / zones;\n    limit();\n    \
                while (dt < 1) hydro->advance(dt); /* advance */\n  }\n};\n\
            int main() {\n  int zones = 4;\n  Driver driver(zones);\n  driver.run(zones, 0.5); /* run */\n}\n";
        let expected = expect![[r#"
            int zones = 4;
            Driver driver(zones);
            double scale = 0.5;
            int zones_ = zones * 2;
            driver.dt = scale / zones_;
            driver.limit();
            driver.hydro->advance(driver.dt)
        "#]];
        check("main.cpp", text, &["run", "advance"], expected);
    }

    #[test]
    fn a_needed_statement_that_may_return_gives_no_set_up() {
        let text = "void use(int);\nint main(int argc, char **argv) {\n  int size = 1;\n  \
            for (int i = 1; i < argc; i++) { if (!argv[i][0]) return 1; size++; }\n  use(size); /* use */\n}\n";
        check("main.c", text, &["use"], expect!["none"]);
    }
}
