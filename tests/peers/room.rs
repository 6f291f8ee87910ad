//! The pages of `fanpipe demo room`, in Chromium. The assertions are in `room.py`.

use crate::script;
use crate::support::*;

fn passes(test: &str) {
    let scene = Scene::new();
    let room = scene.start("fanpipe demo room --listen 0");
    let [join, teacher] = ["/join/", "/teacher/"].map(|route| {
        room.await_output(route);
        room.output().split_whitespace().find(|word| word.contains(route)).unwrap().to_owned()
    });
    scene.run(format!("{} {test} {join} {teacher}", script("tests/peers/room.py"))).exits(0);
}

#[test]
fn the_projector_shows_a_code_for_the_join_link_and_hides_its_own_secret() {
    passes("invitation");
}

#[test]
fn an_attendee_stays_the_same_person_until_removed() {
    passes("attending");
}

#[test]
fn piles_grow_and_crashes_lose_jobs_only_in_plain_mode() {
    passes("modes");
}

#[test]
fn names_and_messages_stay_text_and_stay_in_their_place() {
    passes("hostile");
}

#[test]
fn a_hundred_attendees_fit_on_each_projector() {
    passes("crowd");
}

#[test]
fn a_wrong_link_gets_a_page_that_says_what_to_do() {
    passes("wrong_links");
}

#[test]
fn a_double_tap_counts_once() {
    passes("double_taps");
}

#[test]
fn a_refused_message_stays_in_its_field() {
    passes("refusal");
}

#[test]
fn a_phone_on_its_side_can_work_crash_and_leave() {
    passes("landscape");
}
