//! The blocks that the walk makes, and the hooks at which their probes can go.

use vali_model::{Effect, Expr, Id, Outcome, Place, Slot};

use super::teams::Step;
use super::variables::Path;
use super::{Builder, DryRun, TailStatement};
use vali_front::lexer::Span;
use vali_front::tree::{Tree, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BlockId(u32);

impl Id for BlockId {
    fn at(index: usize) -> Self {
        BlockId(index as u32)
    }
    fn index(self) -> usize {
        self.0 as usize
    }
}

/// A place in the text where the probe of a block can go.
#[derive(Clone, Debug)]
pub enum Hook {
    /// Ahead of a statement. `listed` is false where the grammar allows only one statement.
    Statement {
        at: usize,
        listed: bool,
        block: BlockId,
    },
    /// Braces or keywords that give other hooks a place.
    Text {
        at: usize,
        text: &'static str,
    },
    /// After a range-`for`, unless it was left by one of its `breaks`.
    Exhausted {
        at: usize,
        block: BlockId,
    },
    /// Ahead of a `break` from the range-`for` whose [`Hook::Exhausted`] has this block.
    Break {
        at: usize,
        block: BlockId,
    },
    /// Around the C++ call that ends `call`, which leaves its site for the callee.
    Site {
        span: Span,
        call: BlockId,
    },
    /// A statement for an OpenMP construct, by its position among the function's.
    Thread {
        at: usize,
        region: usize,
        step: Step,
    },
    /// The hooks between these two are inside the construct. Its directive is rewritten for them.
    Open,
    Close(usize),
    /// The hooks between these two are in a statement with a loop, whose text may be written twice.
    Stretch(Span),
    StretchEnd,
    /// The hooks of the expressions in this statement follow.
    Tail(TailStatement),
    /// All the probes of a loop that must stay as it is.
    DryRun(DryRun),
    /// Ahead of an expression.
    Before {
        span: Span,
        block: BlockId,
    },
    /// Once a condition is known.
    Outcome {
        span: Span,
        yes: BlockId,
        no: BlockId,
    },
    /// The same for the first operand of `?:`, whose value is needed.
    Elvis {
        span: Span,
        yes: BlockId,
        no: BlockId,
    },
    /// Once an expression has its value. `call` is the block that the expression, a call, ends.
    /// With `keeps_scope`, it holds a compound literal that must outlive the hook.
    After {
        span: Span,
        ty: Type,
        keeps_scope: bool,
        call: Option<BlockId>,
        block: BlockId,
    },
    /// The name and the opening parenthesis of the MPI call that ends `call`.
    MpiCall {
        name: Span,
        open: usize,
        call: BlockId,
    },
    /// On the jump to the label in `span`, but not on falling through to it.
    Case {
        span: Span,
        listed: bool,
        block: BlockId,
    },
    /// Ahead of the body of a `switch`, for when no label matches.
    NoCase {
        at: usize,
        block: BlockId,
    },
    /// Around the operand of a computed `goto`, which goes by way of the dispatch.
    ComputedGoto(Span),
    /// The one block from which all computed `goto`s branch, so that their edges don't multiply.
    Dispatch {
        block: BlockId,
        labels: Vec<(String, BlockId)>,
    },
    /// Text that probes would make invalid, and that has no effect.
    Remove(Span),
    Entry(BlockId),
    Exit(BlockId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    /// A read by the condition that ends the block.
    Test,
    Write,
    /// A local comes into being without a value.
    Declare,
    /// A blocking receive fills it.
    Receive,
    /// It has moved to another block.
    Moved,
}

#[derive(Clone, Debug)]
pub struct Access {
    pub path: Path,
    pub kind: AccessKind,
    pub place: Place,
}

/// The requests that an MPI call makes or completes: `count` of them from `path[first]`.
#[derive(Clone, Debug)]
pub struct Requests {
    pub path: Path,
    pub first: Option<i64>,
    pub count: Option<i64>,
}

/// The variables that an MPI call is given.
#[derive(Clone, Debug, Default)]
pub struct Buffers {
    pub sent: Option<Path>,
    /// Of a receive that a later call completes.
    pub posted: Option<Path>,
    /// Of a persistent send, which each start reads.
    pub resent: Option<Path>,
    /// Of a non-blocking collective.
    pub promised: Option<Path>,
    pub requests: Option<Requests>,
}

#[derive(Clone, Debug)]
pub struct DirectCall {
    pub block: BlockId,
    pub place: Place,
    pub callee: String,
    pub mpi: bool,
    pub arguments: Vec<Expr>,
    pub result: Option<Slot>,
    pub buffers: Buffers,
    pub unchained: bool,
    pub object: Option<Expr>,
    pub moves_ints: bool,
}

/// An edge that no probe sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Throws,
    Plain,
    /// Past this construct, for the variables that a thread has to itself there.
    Own(usize),
    /// Out of this task, for the variables that it shares.
    Shared(usize),
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    /// Where it starts, for a block without lines.
    pub anchor: Place,
    pub hooked: bool,
    pub lines: Vec<Place>,
    pub accesses: Vec<Access>,
    pub effects: Vec<Effect>,
    pub call: Option<DirectCall>,
    pub test: Option<Expr>,
    pub returns: Option<Expr>,
    pub next: Vec<(BlockId, Outcome, Place)>,
    pub unwatched: Vec<(BlockId, Way)>,
    /// The innermost OpenMP construct around it.
    pub region: Option<usize>,
    /// It ends in a call, which may not return.
    pub calls: bool,
    /// Nothing may be appended: its probe can run before other probes that the graph puts ahead of it.
    pub sealed: bool,
    /// It may not be appended to another: it is an MPI call's own.
    pub alone: bool,
    /// Its test only reads variables, so it can't fail.
    pub has_safe_test: bool,
}

impl Builder<'_> {
    pub(super) fn block(&mut self) -> &mut Block {
        &mut self.blocks[self.current]
    }

    /// A block where paths meet. It stays empty, so it needs no hook.
    pub(super) fn junction(&mut self, offset: usize) -> BlockId {
        let anchor = self.place(offset);
        self.blocks.push(Block { anchor, region: self.region, ..Block::default() })
    }

    /// A block for which the caller adds a hook.
    pub(super) fn hooked(&mut self, offset: usize) -> BlockId {
        let block = self.junction(offset);
        self.blocks[block].hooked = true;
        self.probed += 1;
        block
    }

    pub(super) fn link(&mut self, from: BlockId, to: BlockId) {
        let place = self.blocks[from].lines.last().copied().unwrap_or(self.blocks[from].anchor);
        self.blocks[from].next.push((to, Outcome::Always, place));
    }

    /// Control falls into `block`, and the walk goes on there.
    pub(super) fn fall_into(&mut self, block: BlockId) {
        self.link(self.current, block);
        self.current = block;
    }

    /// Control leaves, for `target` if there is one. What follows is unreachable until a label.
    pub(super) fn leave(&mut self, target: Option<BlockId>, offset: usize) {
        if let Some(target) = target {
            self.link(self.current, target);
        }
        self.current = self.junction(offset);
    }

    pub(super) fn start(&mut self, offset: usize, hook: impl FnOnce(BlockId) -> Hook) {
        let block = self.hooked(offset);
        self.hooks.push(hook(block));
        self.fall_into(block);
    }

    pub(super) fn start_before(&mut self, tree: &Tree) {
        self.start(tree.span.start, |block| Hook::Before { span: tree.span.clone(), block });
    }

    /// `literals` is the count of compound literals from before `tree` was walked.
    pub(super) fn start_after(&mut self, tree: &Tree, literals: usize, call: Option<BlockId>) {
        // No wrapping of a C++ expression keeps its category and the lives of its temporaries.
        if self.context.is_cxx() {
            let next = self.junction(tree.span.start);
            return self.fall_into(next);
        }
        self.start_after_value(tree, tree.ty, self.literals > literals, call);
    }

    /// In C++, `ty` must be `int`, or void for a value that is not needed.
    pub(super) fn start_after_value(
        &mut self,
        tree: &Tree,
        ty: Type,
        keeps_scope: bool,
        call: Option<BlockId>,
    ) {
        self.start(tree.span.start, |block| Hook::After {
            span: tree.span.clone(),
            ty,
            keeps_scope,
            call,
            block,
        });
    }

    pub(super) fn text(&mut self, at: usize, text: &'static str) {
        self.hooks.push(Hook::Text { at, text });
    }

    /// Starts a block whose probe is a statement of its own at `at`.
    pub(super) fn start_at(&mut self, at: usize, offset: usize) {
        self.start(offset, |block| Hook::Statement { at, listed: true, block });
    }

    /// Counts the line at `offset` as code of the current block.
    pub(super) fn line(&mut self, offset: usize) -> Place {
        let place = self.place(offset);
        self.block().lines.push(place);
        place
    }
}
