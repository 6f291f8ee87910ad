//! The room's two pages.

pub const ATTENDEE: &str = "attendee";
pub const TEACHER: &str = "teacher";
