//! Says which functions of a recorded program call each other, and gives the text of their lines.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use vali_model::{Call, FunctionId, Place, Program};

use crate::unit::context::source_lines;
use crate::unit::cxx::without_comment;

pub struct CallGraph<'a> {
    pub program: &'a Program,
    callees: HashMap<FunctionId, Vec<(&'a Call, FunctionId)>>,
    callers: HashMap<FunctionId, Vec<(FunctionId, &'a Call)>>,
    /// The lines of each file that has been asked for.
    files: RefCell<HashMap<String, Rc<[String]>>>,
}

impl<'a> CallGraph<'a> {
    pub fn new(program: &'a Program) -> CallGraph<'a> {
        let mut graph = CallGraph {
            program,
            callees: HashMap::new(),
            callers: HashMap::new(),
            files: RefCell::default(),
        };
        for (caller, function) in program.functions.entries() {
            for (id, call) in function.calls.entries() {
                for callee in program.images.iter().flat_map(|image| image.targets(caller, id)) {
                    graph.callees.entry(caller).or_default().push((call, *callee));
                    graph.callers.entry(*callee).or_default().push((caller, call));
                }
            }
        }
        graph
    }

    /// The direct calls of `function`, each with the function that makes it.
    pub fn calls_of(&self, function: FunctionId) -> &[(FunctionId, &'a Call)] {
        self.callers.get(&function).map_or(&[], Vec::as_slice)
    }

    /// The direct calls that `function` makes, each with a function that it may enter.
    pub fn calls_in(&self, function: FunctionId) -> &[(&'a Call, FunctionId)] {
        self.callees.get(&function).map_or(&[], Vec::as_slice)
    }

    /// The functions whose address is taken, so that any function may call them.
    pub fn pointed_to(&self) -> impl Iterator<Item = FunctionId> {
        let has_name = |name: &str| self.program.images.iter().any(|image| image.pointed_to.contains(name));
        let functions = self.program.functions.entries();
        functions
            .filter(move |(_, function)| has_name(function.short_name()) || has_name(function.key()))
            .map(|(id, _)| id)
    }

    /// `starts`, and every function that their direct calls lead to.
    pub fn reached_from(&self, starts: impl IntoIterator<Item = FunctionId>) -> BTreeSet<FunctionId> {
        let mut reached = BTreeSet::new();
        let mut waiting = Vec::from_iter(starts);
        while let Some(function) = waiting.pop() {
            if reached.insert(function) {
                waiting.extend(self.calls_in(function).iter().map(|(_, callee)| *callee));
            }
        }
        reached
    }

    /// The lines of a source file before preprocessing, without their `//` comments.
    pub fn lines_of(&self, file: &str) -> Rc<[String]> {
        let read =
            || source_lines(Path::new(file)).iter().map(|line| without_comment(line).to_owned()).collect();
        self.files.borrow_mut().entry(file.into()).or_insert_with(read).clone()
    }

    /// The text of one line of `function`.
    pub fn line(&self, function: FunctionId, place: Place) -> String {
        let lines = self.lines_of(&self.program.functions[function].files[place.file as usize]);
        lines.get((place.line as usize).wrapping_sub(1)).cloned().unwrap_or_default()
    }

    /// The text of each line of `function` that has code.
    pub fn code_of(&self, function: FunctionId) -> Vec<String> {
        let places = self.program.functions[function].nodes.iter().flat_map(|node| &node.lines);
        BTreeSet::from_iter(places).into_iter().map(|place| self.line(function, *place)).collect()
    }
}
