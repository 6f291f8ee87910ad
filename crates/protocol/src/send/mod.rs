//! The sending side of reliable mode.

mod dispatcher;
mod link;
mod owner;
mod roster;

pub use dispatcher::Dispatcher;
pub use owner::Owner;
