//! The optional parts of the protocol.

use bitflags::bitflags;

bitflags! {
    /// A set of extensions: those that a peer supports, or those that some jobs use. Bits that this
    /// version does not know are dropped when a packet is read.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Extensions: u64 {
        /// A job's output travels in pieces while the job runs, and so has no size limit.
        const OUTPUT_PIECES = 1;
        /// A job's output goes to a file of its own, so the job shares its command with no other.
        const OUTPUT_FILE = 1 << 1;
        /// A job's stderr is its stdout, which keeps the two in the order of their writing.
        const MERGED_OUTPUT = 1 << 2;
        /// The receiver knows a [`Block`](crate::Block) when it gets one. A device announces this
        /// only while a worker behind it does. No job needs the bit, as a block shows what it is.
        const BLOCKS = 1 << 3;
        /// A job bears the time at which it was dealt, and goes back if it would start much later.
        const PACED = 1 << 4;
        /// The peer lists the queues that it is in, and a connection has a channel for each.
        const QUEUES = 1 << 5;
        /// The receiver ends the running jobs of a run when it is told to. No job needs the bit.
        const KILL = 1 << 6;
        /// A job's producer will say when its input has ended, and a spool confirms that. Only a spool
        /// and the devices before it announce this.
        const COMPLETION = 1 << 7;
        /// A job says how many times it has failed. Its attempts also count the workers that were lost.
        const FAILURES = 1 << 8;
    }
}
