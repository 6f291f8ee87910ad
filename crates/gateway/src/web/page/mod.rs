//! The built-in page, on which a person can watch any destination and publish to it.
//!
//! Events change the one object in `state.js`, and `render.js` makes the page match it. The scripts
//! share a scope, so each begins by naming what it takes from the others and what it gives them.

pub const PAGE: &str = concat!(
    include_str!("page.html"),
    "<style>\n",
    include_str!("style.css"),
    "</style>\n<script type=\"module\">\n",
    include_str!("state.js"),
    include_str!("gateway.js"),
    include_str!("watch.js"),
    include_str!("publish.js"),
    include_str!("json.js"),
    include_str!("describe.js"),
    include_str!("row.js"),
    include_str!("list.js"),
    include_str!("render.js"),
    include_str!("main.js"),
    "</script>\n"
);
