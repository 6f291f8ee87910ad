//! Snapshot tests of the screen. `INSTA_UPDATE=always cargo test -p fanpipe-top` updates them.

use std::time::{Duration, Instant};

use fanpipe_net::{Attachment, WaitKind};
use fanpipe_report::{Arrival, Figures, Kind, ListenerEvent, SpoolCounts, ToolReport};

use super::*;

/// A device binds, and the other tools connect.
fn tool(kind: Kind, pid: u32, inputs: &[u16], outputs: &[u16], figures: Figures) -> ToolReport {
    let ends = |ports: &[u16]| {
        let end = |port: &u16| Attachment {
            address: port.to_string(),
            binds: kind == Kind::Device,
            mode: "plain".into(),
            peers: 1,
            places: [port.to_string()].into(),
            ..Attachment::default()
        };
        ports.iter().map(end).collect()
    };
    let figures = Figures { hwm: Some(1000), ..figures };
    ToolReport {
        id: pid.to_string(),
        kind,
        pid,
        inputs: ends(inputs),
        outputs: ends(outputs),
        figures,
        ..ToolReport::default()
    }
}

fn sample_pipeline(workers: u32) -> Vec<ToolReport> {
    let total = 10 * u64::from(workers);
    let sent = |sent, rate| Figures { sent, rate, ..Figures::default() };
    let mut device = tool(Kind::Device, 3, &[1], &[2], sent(total, 2.9));
    device.arrivals =
        (0..9).map(|at| Arrival { at, count: 1, from: Some((1 + at % 2).to_string()) }).collect();
    let producers = [1, 2].map(|pid| tool(Kind::Producer, pid, &[], &[1], sent(total / 2, 1.4)));
    let workers = (0..workers).map(|n| ToolReport {
        arrivals: (0..10)
            .map(|turn| Arrival { at: (turn * workers + n).into(), count: 1, from: None })
            .collect(),
        ..tool(
            Kind::Consumer,
            10 + n,
            &[2],
            &[],
            Figures { done: 10, rate: 0.7, busy: n % 3 == 0, ..Figures::default() },
        )
    });
    producers.into_iter().chain([device]).chain(workers).collect()
}

fn board_of(reports: Vec<ToolReport>, now: Instant) -> Board {
    let mut board = Board::new(now);
    board.handle_events(reports.into_iter().map(ListenerEvent::Local), now);
    board
}

fn buffer_of(board: &Board, width: u16, height: u16) -> Buffer {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
    draw(board, &Caption::default(), &mut Position::default(), &mut buffer);
    buffer
}

fn screen(board: &Board, width: u16, height: u16) -> String {
    lines_of(&buffer_of(board, width, height)).collect::<Vec<_>>().join("\n")
}

#[test]
fn cards_shrink_to_fit() {
    for (workers, width, height) in
        [(0, 80, 24), (4, 80, 24), (4, 120, 40), (4, 50, 12), (8, 80, 24), (200, 80, 24)]
    {
        let reports = if workers > 0 { sample_pipeline(workers) } else { Vec::new() };
        let board = board_of(reports, Instant::now());
        insta::assert_snapshot!(
            format!("{workers}_workers_{width}x{height}"),
            screen(&board, width, height)
        );
    }
}

#[test]
fn trouble_is_named_and_a_dead_tool_goes() {
    let (mut reports, now) = (sample_pipeline(3), Instant::now());
    let advice = Some("the queue is full".into());
    let full = Figures {
        queue: 1000,
        dropped: 12_345,
        waiting: Some(WaitKind::QueueFull),
        advice,
        ..Figures::default()
    };
    reports[0] = tool(Kind::Producer, 1, &[], &[1], full);
    (reports[3].figures.failed, reports[3].name) =
        (2, Some("\x1b[2Ja very long name indeed".into()));
    reports[4].exit_code = Some(1);
    let mut board = board_of(reports, now);
    board.handle_events([ListenerEvent::Gone(12)], now);
    insta::assert_snapshot!(screen(&board, 80, 24));

    board.handle_events([], now + Duration::from_secs(11));
    let later = screen(&board, 80, 24);
    assert!(
        later.contains("silent") && !later.contains("died") && !later.contains("ended"),
        "{later}"
    );
}

#[test]
fn a_spool_shows_its_counts_on_cards_of_every_height() {
    let (mut reports, now) = (sample_pipeline(3), Instant::now());
    let waiting = Some(WaitKind::NoWorker);
    reports[2].figures =
        Figures { stored: 30, failed: 7, queue: 12_345, waiting, ..Figures::default() };
    let spool = SpoolCounts { waiting: 12_345, failed: 3 };
    let with_spool = |report: ToolReport| {
        let spool = (report.kind == Kind::Device).then_some(spool);
        ListenerEvent::Local(ToolReport { spool, ..report })
    };
    let mut board = Board::new(now);
    board.handle_events(reports.into_iter().map(with_spool), now);
    let sizes = [(80, 19), (80, 17), (80, 14), (80, 11), (60, 11)];
    insta::assert_snapshot!(sizes.map(|(width, height)| screen(&board, width, height)).join("\n"));
}

#[test]
fn a_death_far_down_the_list_shows_in_the_heading() {
    let now = Instant::now();
    let mut board = board_of(sample_pipeline(200), now);
    board.handle_events([ListenerEvent::Gone(160)], now);
    assert!(screen(&board, 80, 24).contains("199 consumers, 1 died"));
}

#[test]
fn doubled_devices_stages_and_strays_each_find_their_place() {
    let new = |kind, pid, inputs, outputs| tool(kind, pid, inputs, outputs, Figures::default());
    let reports = vec![
        new(Kind::Producer, 1, &[], &[1, 3]),
        new(Kind::Device, 2, &[1], &[2]),
        new(Kind::Device, 3, &[3], &[4]),
        new(Kind::Consumer, 4, &[2, 4], &[5]),
        new(Kind::Consumer, 5, &[2, 4], &[5, 1]),
        new(Kind::Device, 6, &[5], &[6]),
        new(Kind::Consumer, 7, &[9], &[]),
    ];
    insta::assert_snapshot!(screen(&board_of(reports, Instant::now()), 110, 24));
}

#[test]
fn no_size_and_no_figure_is_too_extreme() {
    let mut reports = sample_pipeline(3);
    reports[0].figures = Figures {
        sent: u64::MAX,
        done: u64::MAX,
        rate: f64::MAX,
        queue: u64::MAX,
        hwm: Some(0),
        ..Figures::default()
    };
    reports[3].arrivals.push(Arrival { at: u64::MAX, count: u64::MAX, from: None });
    (reports[4].uptime, reports[4].name) = (u64::MAX, Some("界".repeat(999)));
    let board = board_of(reports, Instant::now());
    for (width, height) in (0..90).flat_map(|width| [0, 1, 5, 9, 30].map(|height| (width, height)))
    {
        let mut buffer = buffer_of(&board, width, height);
        remove_colour(&mut buffer);
        assert!(buffer.content.iter().all(|cell| cell.fg == Color::Reset));
    }
}

/// Repeats the same reports twice a second for `seconds`, and returns the screen after each time.
fn repeat(
    board: &mut Board,
    reports: &[ToolReport],
    now: &mut Instant,
    seconds: u32,
) -> Vec<String> {
    let step = |_| {
        *now += Duration::from_millis(500);
        board.handle_events(reports.iter().cloned().map(ListenerEvent::Remote), *now);
        screen(board, 80, 24)
    };
    (0..2 * seconds).map(step).collect()
}

/// The sample pipeline, with further peers that have each sent or received 10 messages.
fn with_unreported(workers: u32, producers: usize, consumers: usize) -> Vec<ToolReport> {
    let mut reports = sample_pipeline(workers);
    for report in &mut reports {
        (report.host, report.figures.taken) = ("host".into(), report.figures.succeeded());
    }
    let device = &mut reports[2];
    device.inputs[0].peers = 2 + producers;
    device.outputs[0].peers = workers as usize + consumers;
    device.figures.taken += 10 * producers as u64;
    device.figures.sent += 10 * consumers as u64;
    reports
}

#[test]
fn peers_that_do_not_report_share_one_card() {
    let screens =
        [(2, 0, 1), (2, 100, 100), (12, 0, 100)].map(|(workers, producers, consumers)| {
            let mut now = Instant::now();
            let reports = with_unreported(workers, producers, consumers);
            repeat(&mut Board::new(now), &reports, &mut now, 3).pop().unwrap()
        });
    insta::assert_snapshot!(screens.join("\n"));
}

#[test]
fn a_tool_that_comes_or_goes_is_never_taken_for_one_that_does_not_report() {
    for others in [0, 1] {
        let (all, mut now) = (with_unreported(3, 0, others), Instant::now());
        let mut board = Board::new(now);
        let mut without_last = all[..5].to_vec();
        without_last[2].outputs[0].peers -= 1;
        repeat(&mut board, &without_last, &mut now, 3);
        let without_device = [&all[..2], &all[3..5]].concat();
        let mut ended = all.clone();
        ended[5].exit_code = Some(0);
        for (what, reports, seconds) in [
            ("the device sees it first", &all[..5], 1),
            ("it reports", &all, 3),
            ("it is suspended", &all[..5], 9),
            ("it continues", &all, 1),
            ("it is cut off, and the device sees that", &without_last, 9),
            ("it is back", &all, 1),
            ("it ends", &ended, 1),
            ("the device is suspended before it sees that", &without_device, 9),
            ("the device continues", &without_last, 3),
        ] {
            for screen in repeat(&mut board, reports, &mut now, seconds) {
                assert_eq!(screen.matches(" other").count(), others, "{what}:\n{screen}");
            }
        }
    }
}

#[test]
fn tools_that_connect_to_the_same_unreported_peer_count_it_once() {
    let mut now = Instant::now();
    let consumers = &with_unreported(3, 0, 0)[3..];
    let screen = repeat(&mut Board::new(now), consumers, &mut now, 3).pop().unwrap();
    assert!(screen.contains("1 producer ") && screen.contains("~30"), "{screen}");
}
