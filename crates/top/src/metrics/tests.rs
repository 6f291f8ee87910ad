use std::time::Duration;

use fanpipe_report::{Figures, SpoolCounts, ToolReport};

use super::totals::MAX_LABEL_SETS;
use super::*;

fn report(id: &str, name: &str, done: u64) -> ToolReport {
    let figures = Figures { done, ..Figures::default() };
    ToolReport { id: id.into(), name: Some(name.into()), figures, ..ToolReport::default() }
}

fn after(reports: impl IntoIterator<Item = ToolReport>) -> String {
    let mut metrics = Metrics::new(Instant::now());
    metrics.handle_events(reports.into_iter().map(ListenerEvent::Remote).collect(), Instant::now());
    metrics.text()
}

#[test]
fn a_total_survives_restarts_and_counts_no_job_twice() {
    let mut now = Instant::now();
    let mut metrics = Metrics::new(now);
    // A late report, a second process, and then the first again after it has left the board.
    for (id, done, total) in [("a", 5, 5), ("a", 3, 5), ("b", 2, 7), ("a", 6, 8)] {
        metrics.handle_events(vec![ListenerEvent::Remote(report(id, "w", done))], now);
        now += Duration::from_secs(600);
        metrics.handle_events(Vec::new(), now);
        let text = metrics.text();
        assert!(text.contains(&format!("outcome=\"done\"}} {total}\n")), "{text}");
        assert!(text.contains("state=\"running\"} 0\n"), "{text}");
    }
}

#[test]
fn labels_are_bounded_and_escaped() {
    let names = (0..MAX_LABEL_SETS + 50).map(|number| number.to_string());
    let text = after(names.map(|name| report(&name, &name, 1)));
    assert_eq!(text.matches("outcome=\"done\"").count(), MAX_LABEL_SETS + 1);
    assert!(text.contains(r#"name="other",host="other",outcome="done"} 50"#));

    let text = after([report("a", &format!("\"\\\n{}", "x".repeat(1000)), 1)]);
    assert!(text.contains(&format!(r#"name="\"\\?{}","#, "x".repeat(61))), "{text}");
}

#[test]
fn an_empty_spool_does_not_hide_a_full_one_of_the_same_name() {
    let device = |(id, queue_bytes, hwm_bytes)| ToolReport {
        spool: Some(SpoolCounts::default()),
        figures: Figures { queue_bytes, hwm_bytes, ..Figures::default() },
        ..report(id, "d", 0)
    };
    let text = after([("a", 90, Some(100)), ("b", 0, Some(1000)), ("c", 500, None)].map(device));
    assert!(text.contains(r#"spool_used_ratio{kind="producer",name="d",host=""} 0.9"#), "{text}");
    assert!(text.contains(r#"spool_bytes{kind="producer",name="d",host=""} 590"#), "{text}");
}
