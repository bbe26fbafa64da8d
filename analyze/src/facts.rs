//! The facts that the checks record about calls and directives. Patterns are written in these terms, with
//! each name in kebab case: `Fact::InLoop` is `"in-loop"`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::file_outlines::StepRef;

/// Something that holds of a construct. The built-in pattern that uses a fact explains it with a faulty and
/// a correct example: search `patterns/` for its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fact {
    // The surroundings of any call or directive.
    InLoop,
    UnderRankCondition,
    InParallelRegion,
    OneThreadAtATime,
    AfterBarrier,

    // How the messages and collectives of different ranks match.
    AllSendFirst,
    AllReceiveFirst,
    SendsBeforeReceiving,
    TagsDiffer,
    NeverSent,
    NeverReceived,
    TypesDiffer,
    MessageTooLong,
    PeerOutOfRange,
    CollectivesOutOfOrder,
    RootsDiffer,
    OperatorsDiffer,
    CountsDiffer,
    SkippedBySomeRanks,
    RepeatedUnevenly,
    SomeRanksReturnFirst,

    // Arguments.
    NegativeArgument,
    WildcardInSend,
    TagAboveMinimumBound,
    NullHandle,
    BufferTypeDiffers,
    BufferTooSmall,
    BufferIsPointerAddress,
    BuffersOverlap,
    OperatorUnfitForType,

    // What is assumed of the number of ranks.
    PeerMayNotExist,
    RemainderDropped,
    DividesByOtherRanks,
    RoomForFixedRanks,
    RankOfOtherCommunicator,

    // Requests and handles.
    RequestNeverCompleted,
    RequestOverwritten,
    RequestTestedOnce,
    RequestNeverStarted,
    BufferUsedInFlight,
    BufferEndsInFlight,
    TypeNotCommitted,
    HandleNeverFreed,
    HandleUsedAfterFree,

    // MPI's start, end and thread level.
    BeforeInit,
    AfterFinalize,
    InitializedTwice,
    NeverFinalized,
    SomeRanksSkipFinalize,
    ReturnsWithoutFinalize,
    NoBufferAttached,
    ThreadLevelTooLow,
    ThreadLevelUnchecked,
    ThreadsShareCommunicator,

    // Conflicts between threads.
    SharedUpdate,
    SharedTemporary,
    SharedLoopCounter,
    SharedFlag,
    SharedContainer,
    CalleeWritesGlobal,
    SameElements,
    IndirectUpdate,
    LoopCarriedDependence,
    PartlyProtected,
    DifferentProtection,
    SectionsConflict,
    ConflictAfterConstruct,
    ConflictWithoutBarrier,

    // Data sharing.
    PrivateReadFirst,
    CopyReadAfter,
    CopyCarriedAcrossIterations,
    ReductionOperatorDiffers,
    ReductionUninitialized,
    FloatingReduction,
    ThreadprivateNotCopied,

    // Teams and locks.
    SkippedBySomeThreads,
    IllegallyNested,
    OutsideAnyTeam,
    RoomForFixedThreads,
    StoresThreadNumber,
    LockNotReleased,
    LockNotInitialized,
    LocksInBothOrders,

    // Tasks.
    TaskNotAwaited,
    TaskOutlivesVariable,
    TasksUnordered,
    TaskWritesItsInput,
}

/// A fact about a construct, with the code that shows it.
#[derive(Clone, Debug)]
pub struct Observation {
    pub fact: Fact,
    /// The step to point at: the construct, or code in or around it.
    pub at: StepRef,
    /// The variable or expression concerned.
    pub subject: Option<String>,
    /// A second step that is involved, such as the other access of a race.
    pub other: Option<StepRef>,
}

/// The observations of one file, by the construct that each is about.
#[derive(Default)]
pub struct Facts(BTreeMap<StepRef, Vec<Observation>>);

/// Setters, to chain after [`Facts::record`].
impl Observation {
    pub fn at(&mut self, at: StepRef) -> &mut Self {
        self.at = at;
        self
    }

    pub fn about(&mut self, subject: impl Into<String>) -> &mut Self {
        self.subject = Some(subject.into());
        self
    }

    pub fn related_to(&mut self, other: impl Into<Option<StepRef>>) -> &mut Self {
        self.other = other.into();
        self
    }
}

impl Facts {
    /// Records that a fact holds of a construct. The observation points at the construct, unless the caller
    /// moves it with [`Observation::at`].
    pub fn record(&mut self, construct: StepRef, fact: Fact) -> &mut Observation {
        let observations = self.0.entry(construct).or_default();
        let position = observations.len();
        observations.push(Observation { fact, at: construct, subject: None, other: None });
        &mut observations[position]
    }

    pub fn of(&self, construct: StepRef) -> &[Observation] {
        self.0.get(&construct).map_or(&[], Vec::as_slice)
    }

    pub fn holds(&self, construct: StepRef, fact: Fact) -> bool {
        self.of(construct).iter().any(|observation| observation.fact == fact)
    }
}
