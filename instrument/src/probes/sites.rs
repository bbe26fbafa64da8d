//! Writes the C by which a call leaves its site for the callee; `call_chains` says which calls must. The helpers
//! that it calls are in `prelude/pending_calls.h`.

use vali_model::{CallId, Id};

use super::call_chains::CallChains;
use super::masks::ProbeStyle;
use super::rewriter::Rewriter;

/// A function up to this size may be called so often that the cost of its own calls counts.
const MOST_NODES_OF_HOT_FUNCTION: usize = 6;

/// What a call needs to leave its site.
pub struct Site {
    /// The suffix of the helpers that push and pop it.
    pub style: &'static str,
    /// The arguments of those helpers, after the site's storage.
    pub arguments: String,
}

impl Rewriter<'_> {
    /// The local that points to the head of the list of pending calls, for the thread that entered the function.
    fn list_at_entry(&mut self) -> String {
        self.code.declare("struct __vali_call **", "p", "__vali_pending()")
    }

    /// The local that holds the chain of calls which led to the function.
    pub(super) fn callers(&mut self) -> String {
        let [key, name] = self.chains.entry_hashes(&self.lowered.function);
        // Locals are declared in the order of their names, so the list comes first.
        let entered = format!("__vali_entered({}, {key}ul, {name}ul)", self.list_at_entry());
        self.code.declare("const struct __vali_call *", "x", &entered)
    }

    /// The site of the call `id`, if it has to leave one.
    pub(super) fn site(&mut self, id: CallId) -> Option<Site> {
        let call = &self.lowered.function.calls[id];
        if !self.chains.needs_site(call) {
            return None;
        }
        // Any thread may run the code in an OpenMP construct.
        let is_in_construct = !self.code.construct_locals.is_empty();
        let list = if is_in_construct { "__vali_pending()".into() } else { self.list_at_entry() };
        let number = self.code.plan.first as usize + id.index();
        let arguments = format!("{list}, {}, {}ul, {number}", self.callers(), CallChains::callee_hash(call));
        Some(Site { style: self.site_style(id), arguments })
    }

    /// Assembly is quick both to compile and to run. Inlined C is slow to compile, so it is only for calls that
    /// may be made very often.
    fn site_style(&self, id: CallId) -> &'static str {
        let function = &self.lowered.function;
        let may_be_hot =
            function.nodes.len() <= MOST_NODES_OF_HOT_FUNCTION || function.depth(function.calls[id].node) > 1;
        if self.hides_sites || !self.source.dialect.optimizes {
            "outlined"
        } else if self.code.shared.style == ProbeStyle::Assembly {
            "assembly"
        } else if may_be_hot {
            "inlined"
        } else {
            "outlined"
        }
    }
}
