//! Decides who may connect, with libzmq's PLAIN (password) and CURVE (key) mechanisms. The end that
//! binds is the server, and the end that connects is the client.

pub mod credentials;
pub mod files;
pub mod refusal;
pub mod zap;
