//! Finds the places where a unit gives an option its default, and lets the recorder choose another value there:
//!
//! ```c
//! params() : block_size((vali_default("block_size 1") == 1 ? 2 : vali_default("block_size 1") == 2 ? 3 : 1)) {}
//! ```
//!
//! An option is a field, a global, or a variable of `main` that gets a literal or an enumerator outside any branch or loop.
//! A name that the code counts with is no option. Tokens are enough to see this, so no unit has to be parsed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use indexmap::IndexSet;
use vali_front::Source;
use vali_front::lexer::is_word_byte;

use super::arrays::{Array, EMPTY, is_null};
use super::guards::Guard;
use crate::unit::state::edits::Edit;

/// The recorder's function. It gives the position of the chosen value from 1 on, or 0 for the default.
pub const DECLARATION: &str = "int vali_default(const char *) __asm__(\"vali_default\");";
/// How many other values one option gets.
const MAX_VALUES: usize = 5;
/// So many tokens before a name or a brace are looked at. A table may make a statement very long.
const MAX_HEAD_TOKENS: usize = 400;
/// A statement with one of these words gives no default, or needs a constant.
const UNFIT_WORDS: [&[u8]; 13] = [
    b"if",
    b"else",
    b"for",
    b"while",
    b"do",
    b"switch",
    b"catch",
    b"constexpr",
    b"constinit",
    b"typedef",
    b"using",
    b"virtual",
    b"enum",
];

#[derive(Default)]
pub struct OptionNames {
    /// The names that decide some guard, each with the numbers of those guards.
    deciding: BTreeMap<String, IndexSet<i64>>,
    /// All names in the functions under test, which include those of their arrays.
    in_functions: BTreeSet<String>,
}

impl OptionNames {
    /// `is_protected` says that the user has asked never to alter the setting of this name.
    pub fn of(guards: &[Guard], is_protected: impl Fn(&str) -> bool) -> OptionNames {
        let mut names = BTreeMap::<String, IndexSet<i64>>::new();
        for guard in guards {
            for (position, name) in guard.names.iter().enumerate().filter(|(_, name)| !is_protected(name)) {
                let numbers = names.entry(name.clone()).or_default();
                numbers.extend(guard.numbers.iter().filter(|_| position < guard.condition_length));
            }
        }
        let functions = guards.chunk_by(|first, second| first.function == second.function);
        let in_functions = functions.flat_map(|of_function| of_function[0].function_names.iter());
        OptionNames {
            deciding: names,
            in_functions: in_functions.filter(|name| !is_protected(name)).cloned().collect(),
        }
    }
}

/// The options of one unit, or of all.
#[derive(Default)]
pub struct UnitDefaults {
    /// The other values for each name and default.
    pub values: BTreeMap<(String, String), Vec<String>>,
    /// The names that the code counts with, or that a function under test assigns.
    pub computed_names: BTreeSet<String>,
    /// The names of the arrays that start empty.
    pub empty_arrays: BTreeSet<String>,
}

impl UnitDefaults {
    pub fn add(&mut self, other: &UnitDefaults) {
        self.values.extend(other.values.clone());
        self.empty_arrays.extend(other.empty_arrays.iter().cloned());
        self.computed_names.extend(other.computed_names.iter().cloned());
    }
}

/// One place that gives a default.
struct Site {
    name: String,
    default: String,
    /// The tokens of the default.
    tokens: Range<usize>,
    form: Form,
    /// It is set if the default is that of an empty array.
    array: Option<Array>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Plain,
    /// It is in braces, which refuse a conversion of anything but a constant.
    Braced,
    /// It initializes a global of C, which takes only a constant.
    GlobalOfC,
    /// The declaration has no initializer. The site's tokens are its name.
    Absent,
}

/// What a pair of braces holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// The file or a namespace.
    Global,
    Class,
    Function,
    Main,
    /// A branch, a loop, an enumeration, or anything inside those.
    Unfit,
}

pub struct Sites<'a> {
    source: &'a Source,
    sites: Vec<Site>,
    pub defaults: UnitDefaults,
}

fn text(source: &Source, tokens: Range<usize>) -> String {
    tokens.map(|token| String::from_utf8_lossy(source.token(token))).collect()
}

/// The scope that a brace opens in `outer`. `head` has the tokens of its statement before it.
fn scope_after(source: &Source, head: Range<usize>, outer: Scope) -> Scope {
    let has = |words: &[&[u8]]| head.clone().any(|token| words.contains(&source.token(token)));
    let is_main = head.clone().any(|token| source.token(token) == b"main" && source.token(token + 1) == b"(");
    match outer {
        Scope::Unfit => Scope::Unfit,
        _ if has(&UNFIT_WORDS) && !has(&[b"typedef"]) || has(&[b"enum"]) => Scope::Unfit,
        // The list that initializes a constant or a static variable may have to be constant.
        _ if has(&[b"="]) && !has(&[b"template", b"("]) => {
            let is_local = matches!(outer, Scope::Function | Scope::Main) && !has(&[b"static", b"const"]);
            if is_local { outer } else { Scope::Unfit }
        }
        Scope::Function | Scope::Main => outer,
        _ if is_main => Scope::Main,
        _ if has(&[b"("]) => Scope::Function,
        _ if has(&[b"struct", b"class", b"union"]) => Scope::Class,
        _ if has(&[b"namespace", b"extern"]) => Scope::Global,
        _ => Scope::Function,
    }
}

/// The enumerators that are declared together with each enumerator.
fn enumerations(source: &Source) -> Vec<Vec<String>> {
    let list = |keyword: usize| {
        let open =
            (keyword..source.tokens.len()).find(|token| matches!(source.token(*token), b"{" | b";" | b"("));
        let open = open.filter(|open| source.token(*open) == b"{")?;
        let starts =
            (open + 1..source.closing(open)).filter(|token| matches!(source.token(token - 1), b"{" | b","));
        Some(starts.map(|token| text(source, token..token + 1)).collect())
    };
    (0..source.tokens.len()).filter(|token| source.token(*token) == b"enum").filter_map(list).collect()
}

/// The values to try in the place of `default`. `numbers` are those that the option is compared with.
fn other_values(default: &str, numbers: &IndexSet<i64>, enumerations: &[Vec<String>]) -> Vec<String> {
    let enumerator = default.rsplit(':').next().unwrap_or(default);
    let values = match default {
        "true" => vec!["false".into()],
        "false" => vec!["true".into()],
        _ if let Ok(number) =
            default.trim_end_matches(['u', 'U', 'l', 'L']).parse::<i32>().map(i64::from) =>
        {
            let compared = numbers.iter().flat_map(|compared| [*compared, compared.saturating_add(1)]);
            let mut values = IndexSet::<i64>::from_iter([number + 1]);
            values.extend(compared.chain([number + 2, number - 1]));
            values.retain(|value| *value != number && (0..=i32::MAX.into()).contains(value));
            values.iter().map(i64::to_string).collect()
        }
        _ => {
            let siblings = enumerations.iter().find(|list| list.iter().any(|name| name == enumerator));
            let scope = &default[..default.len() - enumerator.len()];
            let others = siblings.into_iter().flatten().filter(|name| *name != enumerator);
            others.map(|name| format!("{scope}{name}")).collect()
        }
    };
    values.into_iter().take(MAX_VALUES).collect()
}

/// The tokens from `start` on, if they are a word, a negative number, a word with its scope, or the `NULL` of C.
fn value_at(source: &Source, start: usize) -> Option<Range<usize>> {
    let is_word = |token: usize| source.token(token).first().is_some_and(|byte| is_word_byte(*byte));
    let mut last = start + usize::from(source.token(start) == b"-");
    while is_word(last) && source.token(last + 1) == b":" && source.token(last + 2) == b":" {
        last += 3;
    }
    let null = Some(start..start + 7)
        .filter(|tokens| source.token(start) == b"(" && is_null(&text(source, tokens.clone())));
    is_word(last).then_some(start..last + 1).or(null)
}

/// Whether the name at `token` is stepped, or is the target of a compound assignment.
fn is_counted(source: &Source, token: usize) -> bool {
    let is_step = |first: usize| matches!(&*text(source, first..first + 2), "++" | "--");
    let is_compound = matches!(&*text(source, token + 1..token + 3), "+=" | "-=" | "*=" | "/=" | "|=");
    is_compound || is_step(token + 1) || token.checked_sub(2).is_some_and(is_step)
}

/// The default that the name at `token` gets there. `head` has the tokens of its statement before it.
fn site_at(source: &Source, token: usize, head: Range<usize>, scope: Scope) -> Option<Site> {
    let has = |words: &[&[u8]]| head.clone().any(|token| words.contains(&source.token(token)));
    let tokens = value_at(source, token + 2).filter(|_| scope != Scope::Unfit && !has(&UNFIT_WORDS))?;
    let (before, after) = (source.token(token.wrapping_sub(1)), source.token(tokens.end));
    let is_in_function = matches!(scope, Scope::Function | Scope::Main);
    let is_member_initializer = !is_in_function && matches!(before, b":" | b",") && has(&[b")"]);
    let is_constant = has(&[b"const", b"template"]) || has(&[b"static"]) && scope != Scope::Global;
    let is_field = matches!(before, b"." | b">");
    let form = match (source.token(token + 1), after) {
        (b"(", b")") if is_member_initializer => Form::Plain,
        (b"{", b"}") if is_member_initializer || !is_constant && scope != Scope::Function => Form::Braced,
        (b"=", b";" | b"," | b"}") if !is_constant && (before != b"*" || !is_in_function) => match scope {
            Scope::Global if source.dialect.cxx == 0 => Form::GlobalOfC,
            // A declaration in another function than `main` is that of a local variable.
            Scope::Function if !is_field && !head.is_empty() => return None,
            _ => Form::Plain,
        },
        _ => return None,
    };
    Some(Site {
        name: text(source, token..token + 1),
        default: text(source, tokens.clone()),
        tokens,
        form,
        array: None,
    })
}

impl<'a> Sites<'a> {
    /// `tested_bodies` has the tokens of each function under test.
    pub fn find(source: &'a Source, names: &OptionNames, tested_bodies: &[Range<usize>]) -> Sites<'a> {
        let mut found = Sites { source, sites: Vec::new(), defaults: UnitDefaults::default() };
        let enumerations = enumerations(source);
        // Each open brace has its scope, and the start and the count of open parentheses of the statement around it.
        let mut braces = Vec::<(Scope, usize, i32)>::new();
        let (mut start, mut parentheses) = (0, 0);
        // The fields and the globals that are pointers. Those to floating-point numbers can be filled.
        let mut pointers = BTreeMap::new();
        let mut sites = Vec::new();
        for token in 0..source.tokens.len() {
            let scope = braces.last().map_or(Scope::Global, |(scope, ..)| *scope);
            let head = start.max(token.saturating_sub(MAX_HEAD_TOKENS))..token;
            match source.token(token) {
                b"(" | b")" => parentheses += source.nesting(token),
                b";" if parentheses == 0 => start = token + 1,
                b"{" => {
                    braces.push((scope_after(source, head, scope), start, parentheses));
                    (start, parentheses) = (token + 1, 0);
                }
                b"}" => {
                    let (_, outer_start, outer_parentheses) = braces.pop().unwrap_or((scope, 0, 0));
                    let goes_on = outer_parentheses > 0 || source.token(token + 1) == b",";
                    (start, parentheses) = (if goes_on { outer_start } else { token + 1 }, outer_parentheses);
                }
                word => {
                    let is_known = |name: &&str| {
                        names.deciding.contains_key(*name) || names.in_functions.contains(*name)
                    };
                    let Some(name) = str::from_utf8(word).ok().filter(is_known) else { continue };
                    let is_tested = tested_bodies.iter().any(|body| body.contains(&token));
                    let is_assigned = source.token(token + 1) == b"=" && source.token(token + 2) != b"=";
                    let is_declared =
                        source.token(token.wrapping_sub(1)).last().is_some_and(|byte| is_word_byte(*byte));
                    if is_counted(source, token) || is_tested && is_assigned && !is_declared {
                        found.defaults.computed_names.insert(name.into());
                    }
                    if parentheses > 0 || is_tested {
                        continue;
                    }
                    let array = Array::declared_at(source, token);
                    if array.is_some_and(|array| array.is_vector) && scope == Scope::Class {
                        let tokens = token..token + 1;
                        sites.push(Site {
                            name: name.into(),
                            default: EMPTY.into(),
                            tokens,
                            form: Form::Absent,
                            array,
                        });
                    } else if matches!(scope, Scope::Global | Scope::Class)
                        && source.token(token.wrapping_sub(1)) == b"*"
                    {
                        pointers.insert(name, array);
                    }
                    sites.extend(site_at(source, token, head, scope));
                }
            }
        }
        for site in sites {
            let pointer = pointers.get(&*site.name).filter(|_| is_null(&site.default));
            match (site.array.or(pointer.copied().flatten()), names.deciding.get(&site.name)) {
                (Some(array), _) => {
                    found.defaults.empty_arrays.insert(site.name.clone());
                    found.sites.push(Site { array: Some(array), ..site });
                }
                (None, Some(numbers)) if pointer.is_none() => found.add(site, numbers, &enumerations),
                _ => {}
            }
        }
        found
    }

    fn add(&mut self, site: Site, numbers: &IndexSet<i64>, enumerations: &[Vec<String>]) {
        let values = other_values(&site.default, numbers, enumerations);
        if !values.is_empty() {
            self.defaults.values.insert((site.name.clone(), site.default.clone()), values);
            self.sites.push(site);
        }
    }

    /// Gives up the sites that a compiler's `messages` blame, such as one in a `constexpr` function. If they blame none, it
    /// gives up all. It returns whether there were any.
    pub fn drop_blamed(&mut self, messages: &str) -> bool {
        let errors = vali_front::diagnostics::parse(messages).filter(|diagnostic| diagnostic.is_error());
        let lines = BTreeSet::from_iter(errors.filter_map(|error| error.line));
        let (source, count) = (self.source, self.sites.len());
        self.sites
            .retain(|site| !lines.contains(&source.presumed_place(source.tokens[site.tokens.start].start).1));
        if self.sites.len() == count {
            self.sites.clear();
        }
        count > 0
    }

    /// The expression that takes the place of a site's default.
    fn chosen_value(&self, Site { name, default, array, .. }: &Site) -> String {
        if let Some(array) = array {
            return array.initializer(name);
        }
        let values = self.defaults.values[&(name.clone(), default.clone())].iter().zip(1..);
        let choices = values.map(|(value, position)| {
            format!("vali_default(\"{name} {default}\") == {position} ? {value} : ")
        });
        format!("({}{default})", String::from_iter(choices))
    }

    /// The changes to the unit's compilable text.
    pub fn edits(&self) -> Vec<Edit> {
        let source = self.source;
        let edit = |(number, site): (usize, &Site)| {
            let (name, value) = (&site.name, self.chosen_value(site));
            let span = source.span_of(site.tokens.clone());
            let bytes = source.in_compilable(span.start)..source.in_compilable(span.end - 1) + 1;
            match site.form {
                Form::Plain => Edit { bytes, text: value },
                Form::Braced => Edit { bytes, text: format!("(__typeof__({name})){value}") },
                Form::Absent => Edit::insertion(bytes.end, format!(" = {value}")),
                Form::GlobalOfC => {
                    let head =
                        format!("__attribute__((constructor(102))) static void vali_set_{number}(void)");
                    Edit::insertion(source.compilable.len(), format!("\n{head} {{ {name} = {value}; }}\n"))
                }
            }
        };
        self.sites.iter().enumerate().map(edit).collect()
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use super::*;
    use crate::unit::cxx::words;
    use crate::unit::infer::tests::with_parsed;

    /// The options of a file in which every word decides a guard that compares it with 7.
    fn options(file: &str, text: &str) -> String {
        let names = OptionNames {
            deciding: words(text).map(|word| (word.into(), [7].into())).collect(),
            ..OptionNames::default()
        };
        with_parsed(file, text, |parsed| {
            let defaults = Sites::find(&parsed.source, &names, &[]).defaults;
            let options =
                defaults.values.iter().filter(|((name, _), _)| !defaults.computed_names.contains(name));
            let lines =
                options.map(|((name, default), values)| format!("{name} {default}: {}\n", values.join(" ")));
            lines.chain(defaults.empty_arrays.iter().map(|name| format!("{name} is empty\n"))).collect()
        })
    }

    #[test]
    fn fields_and_globals_of_c_are_options_but_counters_constants_and_locals_are_not() {
        let text = "enum method { JACOBI = 1, SOR, CG };\n\
                    typedef struct { enum method method; int sweeps, calls, level; double *weights; } Settings;\n\
                    static int verbose = 0; const int width = 3; static Settings fixed = { .level = 2 };\n\
                    void reset(Settings *s) {\n\
                      int first = 1; static int once = 0;\n\
                      s->method = SOR; s->sweeps = -1; s->calls = 0; s->weights = ((void *)0);\n\
                      if (first) s->level = 1; else { s->level = 4; }\n\
                      s->calls++;\n\
                    }\n\
                    int main(void) { int i, steps = 10; for (i = 0; i < steps; i = i + 1) {} }\n";
        expect![[r#"
            method SOR: JACOBI CG
            steps 10: 11 7 8 12 9
            sweeps -1: 0 7 8 1
            verbose 0: 1 7 8 2
            weights is empty
        "#]]
        .assert_eq(&options("options.c", text));
    }

    #[test]
    fn member_initializers_are_options_but_template_and_default_arguments_are_not() {
        let text = "#include <vector>\nnamespace solver { enum class Side { left, right };\n\
                    template <class T, int rows = 1, int columns = 2> struct Params {\n\
                      static const int limit = 5; bool scale = false; unsigned depth{3u}; int block, pad; Side side; T *rows_; std::vector<float> basis;\n\
                      Params(const T &, int extra = 4) : block(1), pad{0}, side(Side::left), rows_(0) {}\n\
                      virtual void run() = 0;\n\
                    }; }\n";
        expect![[r#"
            block 1: 2 7 8 3 0
            depth 3u: 4 7 8 5 2
            pad 0: 1 7 8 2
            scale false: true
            side Side::left: Side::right
            basis is empty
        "#]]
        .assert_eq(&options("options.cpp", text));
    }
}
