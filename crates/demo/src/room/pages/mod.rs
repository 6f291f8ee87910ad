//! The room's pages, each put together at compile time so that it needs no second request.
//!
//! A page's scripts are joined into one module. Each file lists at its top the names that it takes
//! from the others (`global`) and gives to them (`exported`).

macro_rules! page {
    ($body:literal, styles: [$($style:literal),*], scripts: [$($script:literal),*]) => {
        concat!(
            include_str!("head.html"),
            "<style>", $(include_str!($style),)* "</style>\n",
            include_str!($body),
            "<script type=\"module\">", $(include_str!($script),)* "</script>\n",
        )
    };
}

pub const ATTENDEE: &str = page!(
    "attendee.html",
    styles: ["common.css", "attendee.css"],
    scripts: ["common.js", "taps.js", "connection.js", "attendee.js"]
);

pub const TEACHER: &str = page!(
    "teacher.html",
    styles: ["common.css", "teacher.css", "pipeline.css"],
    scripts: ["common.js", "taps.js", "connection.js", "pipeline.js", "wires.js", "teacher.js"]
);

pub const WRONG_LINK: &str =
    page!("wrong-link.html", styles: ["common.css", "wrong-link.css"], scripts: []);
