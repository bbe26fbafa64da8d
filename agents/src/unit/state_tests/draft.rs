//! Writes a recorded call as a test:
//!
//! ```c
//! LOAD_STATE(state, "mesh_test_state/MeshSmooth.Call3OnTwoRanks.state");
//! auto &weight = state.argument<double>("weight");
//! auto &object = state.object<Mesh>("object");
//! auto result = object.smooth(weight);
//! state.returned(result);
//! EXPECT_CHECKSUM_BY_RANK(state, "object.points[].x", {{81, 310.5}, {90, 402.25}});
//! ```

use std::sync::Arc;

use vali_model::interface::{Form, TypeShape};

use crate::unit::build::file_under_test::FunctionUnderTest;
use crate::unit::cxx::{function_name, mentions, quoted, words};
use crate::unit::emit::code::Test;
use crate::unit::emit::fixture::StateFile;
use crate::unit::emit::naming::{camel_case, on_ranks};
use crate::unit::emit::recipe::Oracle;
use crate::unit::state::{CapturedCall, Passing, RecordedCall, RecordedResult, SetUp, Variation};

/// How many of an invocation's words a test's name has, and how long that part may be.
const MAX_NAMED_WORDS: usize = 4;
const MAX_NAMED_LENGTH: usize = 40;

/// A test that is being made from a recorded call.
pub struct Draft<'a> {
    pub captured: &'a CapturedCall,
    pub test: Test,
    /// The name of its `vali::State`.
    variable: &'static str,
}

/// Such as `Call3WithCode1OnTwoRanks`.
pub fn test_name(captured: &CapturedCall) -> String {
    let changes = captured.run.changed_defaults.iter().flat_map(|change| [&change.name, &change.value]);
    let words =
        Vec::from_iter(changes.chain(&captured.varied_words).take(MAX_NAMED_WORDS).map(String::as_str));
    let mut name = if captured.call.set_up.is_some() {
        "AfterSetUp".into()
    } else {
        format!("Call{}", captured.number + 1)
    };
    if !words.is_empty() {
        name += &format!("With{:.MAX_NAMED_LENGTH$}", camel_case(&words.join(" ")));
    }
    name += match captured.call.variation {
        Some(Variation::Arrays) => "VariedArrays",
        Some(Variation::AllValues) => "VariedValues",
        Some(Variation::MadeUpArrays) => "MadeUpArrays",
        None => "",
    };
    if captured.call.ranks > 1 {
        name += &on_ranks(captured.call.ranks);
    }
    name
}

fn origin(captured: &CapturedCall) -> String {
    let CapturedCall { program, run, .. } = captured;
    let invocation = &run.invocation;
    let words = [program].into_iter().chain(&invocation.arguments).map(String::as_str);
    let command = shlex::try_join(words).unwrap_or_default();
    let ranks = vali_eval::text::count(invocation.ranks as usize, "rank");
    let changed = if invocation.files.is_empty() { "" } else { ", with a changed input file" };
    if let Some(set_up) = &captured.call.set_up {
        return format!(
            "The set-up is the program's own for the call at {}, in `{command}` on {ranks}{changed}.",
            set_up.place
        );
    }
    let defaults = if run.changed_defaults.is_empty() {
        String::new()
    } else {
        format!(" That run had {}.", run.changes_in_words())
    };
    let varied = match captured.call.variation {
        Some(Variation::Arrays) => " The floating-point values in its arrays are changed a little.",
        Some(Variation::AllValues) => " All its floating-point values are changed a little.",
        Some(Variation::MadeUpArrays) => {
            " Its large floating-point arrays have made-up values in the real ranges."
        }
        None => "",
    };
    format!(
        "The state is that of call {} in `{command}` on {ranks}{changed}.{defaults}{varied}",
        captured.number + 1
    )
}

/// The type of each argument. The source spells the standard library's types more shortly than the compiler does.
fn argument_types(function: FunctionUnderTest, call: &RecordedCall) -> Option<Vec<String>> {
    let is_template = call.qualified_name.as_ref().is_none_or(|name| name.contains('<'));
    let mut declared = function.callable.parameters.iter().map(|parameter| parameter.ty.unreferenced());
    let spelled = call.arguments.iter().map(|argument| {
        let written = if argument.is_object { None } else { declared.next() };
        let written = written
            .filter(|ty| !is_template && !matches!(ty.shape, TypeShape::Array(..)))
            .map(|ty| ty.declare(""));
        let compiled = argument.spelling.clone();
        compiled.clone().filter(|spelling| !spelling.contains("std::")).or(written).or(compiled)
    });
    spelled.collect()
}

/// The statements that make the call, and hand its result to `state`. `object` is what stands before a member's name.
fn call_statements(
    function: FunctionUnderTest,
    call: &RecordedCall,
    (object, passed): (&str, &[String]),
    state: &str,
) -> Option<Vec<String>> {
    let is_constructor = function.callable.form == Form::Constructor;
    let passed = passed.join(", ");
    let expression = match function.callable.form {
        Form::Constructor => format!("*new {}({passed})", call.arguments.first()?.spelling.as_ref()?),
        Form::Function => format!("{}({passed})", function_name(call.qualified_name.as_ref()?)),
        _ => format!("{object}{}({passed})", call.name),
    };
    if !call.has_result {
        return Some(vec![format!("{expression};")]);
    }
    let reference = if is_constructor { "&" } else { "" };
    Some(vec![format!("auto {reference}result = {expression};"), format!("{state}.returned(result);")])
}

/// The address of what the expression `text` names.
fn address_of(text: &str) -> String {
    let is_path =
        |text: &str| text.replace("->", ".").chars().all(|c| c.is_alphanumeric() || "_.:[]".contains(c));
    match text.strip_prefix('*') {
        Some(pointer) if is_path(pointer) => format!("&*{pointer}"),
        _ if is_path(text) => format!("&{text}"),
        _ => format!("&({text})"),
    }
}

/// The statements that run the program's set-up, tell `state` where the call writes, and make the call.
fn set_up_statements(
    function: FunctionUnderTest,
    call: &RecordedCall,
    set_up: &SetUp,
    state: &str,
) -> Option<Vec<String>> {
    let mut given = set_up.arguments.iter();
    let mut lines = set_up.lines.clone();
    for argument in &call.arguments {
        let is_pointer = argument
            .spelling
            .as_ref()
            .is_some_and(|ty| ty.trim_end_matches("const").trim_end().ends_with('*'));
        let address = match argument.passing {
            _ if argument.is_object => set_up.object.as_ref().map(|object| object.address()),
            Passing::Value => given.next().filter(|_| is_pointer).cloned(),
            Passing::Reference | Passing::Moved => given.next().map(|text| address_of(text)),
        };
        let name = &argument.name;
        let is_written = call.results.iter().any(|result| words(&result.path).next() == Some(name));
        lines.extend(
            address.filter(|_| is_written).map(|address| format!("{state}.watch(\"{name}\", {address});")),
        );
    }
    lines.push(format!("{state}.end_set_up();"));
    let object = set_up.object.as_ref().map(|object| object.access()).unwrap_or_default();
    lines.extend(call_statements(function, call, (&object, &set_up.arguments), state)?);
    Some(lines)
}

/// The statements that load the arguments and make the call.
fn loading_statements(
    function: FunctionUnderTest,
    call: &RecordedCall,
    types: &[String],
    state: &str,
) -> Option<Vec<String>> {
    let is_constructor = function.callable.form == Form::Constructor;
    let mut loaded = Vec::from_iter(
        call.arguments.iter().zip(types).filter(|(argument, _)| !(argument.is_object && is_constructor)),
    );
    // A reference is bound at once, so what it refers to must be there by then.
    loaded.sort_by_key(|(argument, _)| argument.is_alias && argument.passing != Passing::Value);
    let mut lines = Vec::from_iter(loaded.into_iter().map(|(argument, ty)| {
        let (name, loader) =
            (&argument.name, if argument.passing == Passing::Value { "argument" } else { "object" });
        format!("auto &{name} = {state}.{loader}<{ty}>(\"{name}\");")
    }));
    let passed =
        call.arguments.iter().zip(types).filter(|(argument, _)| !argument.is_object).map(|(argument, ty)| {
            let is_moved = argument.passing == Passing::Moved
                || argument.passing == Passing::Value && ty.starts_with("std::unique_ptr");
            if is_moved { format!("std::move({})", argument.name) } else { argument.name.clone() }
        });
    lines.extend(call_statements(function, call, ("object.", &Vec::from_iter(passed)), state)?);
    Some(lines)
}

fn assertion(state: &str, result: &RecordedResult) -> String {
    let is_long = result.by_rank.iter().any(|numbers| numbers.is_long());
    let rows = result
        .by_rank
        .iter()
        .map(|numbers| if is_long { numbers.checksum_literal() } else { numbers.literal() });
    let mut rows = Vec::from_iter(rows);
    let (name, path) =
        (if is_long { "EXPECT_CHECKSUM" } else { "EXPECT_RESULT" }, quoted(result.path.as_bytes()));
    if rows.iter().all(|row| *row == rows[0]) {
        return format!("{name}({state}, {path}, {});", rows.swap_remove(0));
    }
    format!("{name}_BY_RANK({state}, {path}, {{{}}});", rows.join(", "))
}

impl<'a> Draft<'a> {
    /// `test` has its name, and no statements yet. `folder` is where its file of state goes. It is `None` if a test
    /// can't spell the call, as when an argument is a lambda.
    pub fn new(
        function: FunctionUnderTest,
        captured: &'a CapturedCall,
        mut test: Test,
        folder: &str,
    ) -> Option<Draft<'a>> {
        let call = &captured.call;
        let types = argument_types(function, call)?;
        let variable = if types.iter().chain([&call.name]).any(|text| mentions(text, "state")) {
            "recorded"
        } else {
            "state"
        };
        let path = format!("{folder}/{}.state", test.recipe.test_id);
        test.statements.push(format!("LOAD_STATE({variable}, {});", quoted(path.as_bytes())));
        test.statements.extend(call.lone_rank.map(|_| format!("if ({variable}.has_played_peer()) return;")));
        test.statements.extend(match &call.set_up {
            Some(set_up) => set_up_statements(function, call, set_up, variable)?,
            None => loading_statements(function, call, &types, variable)?,
        });
        // The results must be collected while the variables of a set-up live. Assertions will do that later.
        test.checks.extend(call.set_up.is_some().then(|| format!("{variable}.returned();")));
        test.state = Some(StateFile {
            path,
            text: call.text(&[], &[]).into(),
            origin: origin(captured),
            needs: Arc::new(call.needs.clone()),
            has_set_up: call.set_up.is_some(),
        });

        let recipe = &mut test.recipe;
        recipe.oracles = vec![Oracle::RecordedValues];
        recipe.expected_behavior_under_test = match call.variation {
            None => "The call writes what it wrote in the real run.".into(),
            Some(_) => "The call writes what it wrote when the test was made.".into(),
        };
        let name = call.qualified_name.as_deref().unwrap_or_default();
        recipe.conditions.template_argument =
            name.split_once('<').and_then(|(_, rest)| Some(rest.rsplit_once('>')?.0.trim().into()));
        if call.ranks > 0 {
            recipe.oracles.push(Oracle::Termination);
            recipe.conditions.num_processes.push(call.ranks);
        }
        if let Some(rank) = call.lone_rank.filter(|_| !call.wildcard_senders.is_empty()) {
            let senders: String = call.wildcard_senders.iter().map(|sender| format!(" {sender}")).collect();
            recipe.conditions.schedules.push(format!("{rank}:{senders}"));
        }
        Some(Draft { captured, test, variable })
    }

    /// Asserts that the call returns, for a function that writes nothing.
    pub fn assert_return(&mut self) {
        if let Some(call) = self.test.statements.last_mut() {
            *call = format!("EXPECT_NO_THROW(({}));", call.trim_end_matches(';'));
        }
        self.test.recipe.oracles = vec![Oracle::OwnChecks];
    }

    /// Asserts `results`, and each rank's pattern in `outputs` if there are any.
    pub fn assert(&mut self, results: &[&RecordedResult], outputs: &[String]) {
        let test = &mut self.test;
        test.checks = results.iter().map(|result| assertion(self.variable, result)).collect();
        test.checks
            .extend((!outputs.is_empty()).then(|| format!("EXPECT_RECORDED_OUTPUT({});", self.variable)));
        if let Some(state) = &mut test.state {
            state.text = self.captured.call.text(results, outputs).into();
        }
    }
}
