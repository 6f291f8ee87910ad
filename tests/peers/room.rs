//! The pages of `fanpipe demo room`, in browsers. The assertions are in `room.py`.

use crate::browser::browser_tests;
use crate::script;
use crate::support::*;

fn passes(test: &str, browser: &str) {
    let scene = Scene::new();
    let room = scene.start("fanpipe demo room --listen 0");
    let [join, teacher] = ["/join/", "/teacher/"].map(|route| {
        room.await_output(route);
        room.output().split_whitespace().find(|word| word.contains(route)).unwrap().to_owned()
    });
    let script = script("tests/peers/room.py");
    scene.run(format!("{script} {test} {browser} {join} {teacher} {}", room.pid())).exits(0);
}

browser_tests! {
    passes:
    invitation,
    joining,
    attending,
    fates,
    modes,
    hostile,
    crowd,
    removal,
    outages,
    double_taps,
    double_clicks,
    small_screens,
}
