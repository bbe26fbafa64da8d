//! What the checks can find out about a construct. Patterns are written in these terms.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::file_outlines::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fact {
    // Where any call or directive stands.
    InLoop,
    UnderRankCondition,
    InParallelRegion,
    OneThreadAtATime,
    AfterBarrier,

    // How messages and collectives meet.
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
    pub at: Site,
    /// The variable or expression concerned.
    pub subject: Option<String>,
    /// The other party.
    pub other: Option<Site>,
}

#[derive(Default)]
pub struct Facts(BTreeMap<Site, Vec<Observation>>);

impl Observation {
    pub fn at(&mut self, at: Site) -> &mut Self {
        self.at = at;
        self
    }

    pub fn about(&mut self, subject: impl Into<String>) -> &mut Self {
        self.subject = Some(subject.into());
        self
    }

    pub fn with(&mut self, other: impl Into<Option<Site>>) -> &mut Self {
        self.other = other.into();
        self
    }
}

impl Facts {
    pub fn note(&mut self, construct: Site, fact: Fact) -> &mut Observation {
        let all = self.0.entry(construct).or_default();
        let position = all.len();
        all.push(Observation { fact, at: construct, subject: None, other: None });
        &mut all[position]
    }

    pub fn of(&self, construct: Site) -> &[Observation] {
        self.0.get(&construct).map_or(&[], Vec::as_slice)
    }

    pub fn holds(&self, construct: Site, fact: Fact) -> bool {
        self.of(construct).iter().any(|own| own.fact == fact)
    }
}
