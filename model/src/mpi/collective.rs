//! What tells MPI's collectives apart: where their data go, and how they order the ranks that call them.

/// Which collective a function is a form of. The nonblocking, vector and large-count forms share a shape,
/// so `MPI_Gather`, `MPI_Igatherv` and `MPI_Gather_c` are all [`CollectiveShape::Gather`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectiveShape {
    Barrier,
    Bcast,
    Scatter,
    Gather,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    ReduceScatterBlock,
    Scan,
    Exscan,
    NeighborAllgather,
    NeighborAlltoall,
}

impl CollectiveShape {
    /// Whether each rank gets a reduction over the ranks up to its own, so that results differ between ranks.
    pub fn is_scan(self) -> bool {
        matches!(self, Self::Scan | Self::Exscan)
    }

    /// Whether every rank ends up with the same data.
    pub fn has_uniform_result(self) -> bool {
        matches!(self, Self::Bcast | Self::Allreduce | Self::Allgather)
    }

    /// Whether only the root gives data.
    pub fn is_from_root(self) -> bool {
        matches!(self, Self::Bcast | Self::Scatter)
    }

    /// Whether only the root gets data.
    pub fn is_to_root(self) -> bool {
        matches!(self, Self::Gather | Self::Reduce)
    }

    pub fn is_rooted(self) -> bool {
        self.is_from_root() || self.is_to_root()
    }

    /// Whether it combines data with an `MPI_Op`.
    pub fn is_reduction(self) -> bool {
        self.is_scan()
            || matches!(self, Self::Reduce | Self::Allreduce | Self::ReduceScatter | Self::ReduceScatterBlock)
    }

    /// Whether a rank exchanges data only with its neighbours in the communicator's topology.
    pub fn is_neighborhood(self) -> bool {
        matches!(self, Self::NeighborAllgather | Self::NeighborAlltoall)
    }

    /// Whether the buffer that a rank gives holds one block for each rank or neighbour.
    pub fn sends_per_rank(self) -> bool {
        matches!(
            self,
            Self::Scatter
                | Self::Alltoall
                | Self::NeighborAlltoall
                | Self::ReduceScatter
                | Self::ReduceScatterBlock
        )
    }

    /// Whether the buffer that a rank gets holds one block for each rank or neighbour.
    pub fn receives_per_rank(self) -> bool {
        matches!(
            self,
            Self::Gather
                | Self::Allgather
                | Self::Alltoall
                | Self::NeighborAllgather
                | Self::NeighborAlltoall
        )
    }
}

/// The order between ranks that a collective guarantees: which ranks must have entered the call before
/// another can return from it. Traces store these numbers, so they must not change.
///
/// This says less than where the data go. `MPI_Gatherv` guarantees no order, since a rank may send nothing,
/// and a nonblocking collective returns at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Synchronization {
    /// No order can be relied on.
    None = 0,
    /// Every rank waits for every other.
    All = 1,
    /// Every rank waits for the root.
    FromRoot = 2,
    /// The root waits for every rank.
    ToRoot = 3,
}

/// The rule by which the counts and datatypes of a collective's ranks must agree. The runtime's MPI wrappers
/// log it with each call, and `vali_eval` checks it. Traces store these numbers, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TracedShape {
    /// The collective moves no data, or its data are not logged.
    NoData = 0,
    Bcast = 1,
    Scatter = 2,
    Gather = 3,
    Allgather = 4,
    Alltoall = 5,
    Reduce = 6,
    /// Every rank names one and the same count for both buffers. Scans and `MPI_Reduce_scatter_block` do too.
    Allreduce = 7,
}

impl TracedShape {
    /// In the order of their numbers.
    pub const ALL: [TracedShape; 8] = [
        Self::NoData,
        Self::Bcast,
        Self::Scatter,
        Self::Gather,
        Self::Allgather,
        Self::Alltoall,
        Self::Reduce,
        Self::Allreduce,
    ];

    /// The shape that a trace stores as `number`. An unknown number gives [`TracedShape::NoData`].
    pub fn from_number(number: u32) -> TracedShape {
        Self::ALL.get(number as usize).copied().unwrap_or(Self::NoData)
    }
}
