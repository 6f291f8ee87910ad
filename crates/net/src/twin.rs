//! In auto mode an endpoint has two ports, its *twins*: one for the reliable protocol, and one for
//! standard PUSH or PULL.
//!
//! Twins that connect take turns. The standard one always dials first, so that no other program
//! ever sees a handshake of the wrong type. If the peer hangs up on it, the reliable one dials once,
//! and the turn goes back when that connection ends.

use std::cell::RefCell;
use std::rc::Rc;

use crate::listener::Listener;
use crate::target::Route;

/// What a port shares with its twin.
pub enum Twin {
    /// The address stays bound for as long as either port is open.
    Bound {
        _listener: Rc<Listener>,
    },
    Standard(Turn),
    Reliable(Turn),
}

/// While it is the reliable port's turn, this holds what it should dial.
pub type Turn = Rc<RefCell<Option<Route>>>;

impl Twin {
    /// Whether this port must leave the dialling to the other.
    pub fn is_resting(&self) -> bool {
        match self {
            Self::Bound { .. } => false,
            Self::Standard(turn) => turn.borrow().is_some(),
            Self::Reliable(turn) => turn.borrow().is_none(),
        }
    }
}
