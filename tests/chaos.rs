//! `fanpipe run` with random flags, signals, closed pipes and write errors. Whatever happens, it
//! ends, leaves no process behind, and exits 0 only if the work was done.
//!
//! `CHAOS_RUNS=2000 cargo test --test binaries chaos` makes more runs, and `CHAOS_SEED` is the first
//! seed. A seed decides the plan of a run, but not how its processes are scheduled.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Pid, kill_process, kill_process_group, setsid};

use crate::support::*;

/// It notes each run, fails the job that `$BAD` names, and prints the others.
const COMMAND: &str = r#"for job; do
    echo "$job" >> runs
    [ "$job" != "$BAD" ] || exit 1
    [ $((job % 7)) != 0 ] || sleep 0.02
    echo "$job"
done"#;

/// The same as a persistent program. A request is `{"id":N,"job":"N"}`.
const PROGRAM: &str = r#"echo '{"fanpipe":1}'
while IFS=':,"' read -r _ _ _ id _ _ _ _ job _; do
    echo "$job" >> runs
    [ $((job % 7)) != 0 ] || sleep 0.02
    if [ "$job" = "$BAD" ]; then key=error; else key=output; fi
    echo "{\"id\":$id,\"$key\":\"$job\"}"
done"#;

#[derive(Debug)]
struct Plan {
    jobs: u32,
    flags: String,
    bad_job: Option<u32>,
    reader: Reader,
    /// Each goes to the run's process group, as from a terminal, after a pause in milliseconds.
    signals: Vec<(u64, Signal)>,
}

/// What becomes of the run's stdout.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reader {
    Whole,
    LeavesAfter(usize),
    FullDisk,
}

impl Plan {
    fn random(rng: &mut Rng) -> Self {
        let choices: [&[&str]; 8] = [
            &["-j 1", "-j 2", "-j 8"],
            &["", "-k"],
            &["", "", "--tries 2", "--max-fails 1"],
            &["", "", "--hwm 3", "--timeout 30s"],
            &["", "", "--joblog log", "--joblog log --resume", "--joblog /dev/full"],
            &["", "", "--failed failed", "--failed /dev/full"],
            &["", "-q"],
            &["-- sh command {}", "--batch 5 -- sh command {}", "--persistent -- sh program"],
        ];
        let jobs = rng.u32(1..60);
        let (stop, resume) = (Signal::TSTP, Signal::CONT);
        let signals: [&[Signal]; 9] = [
            &[],
            &[],
            &[],
            &[Signal::INT],
            &[Signal::INT, Signal::INT],
            &[Signal::TERM],
            &[Signal::HUP, Signal::HUP],
            &[Signal::KILL],
            &[stop, resume, stop, resume],
        ];
        Self {
            jobs,
            flags: choices.map(|flags| flags[rng.usize(..flags.len())]).join(" "),
            bad_job: (rng.u8(..4) == 0).then(|| rng.u32(..jobs)),
            reader: match rng.u8(..6) {
                0 => Reader::LeavesAfter(rng.usize(..10)),
                1 => Reader::FullDisk,
                _ => Reader::Whole,
            },
            signals: signals[rng.usize(..signals.len())]
                .iter()
                .map(|&signal| (rng.u64(..90), signal))
                .collect(),
        }
    }

    fn start(&self, scene: &Scene) -> Child {
        scene.write("jobs", numbers(0..self.jobs));
        scene.write("command", COMMAND);
        scene.write("program", PROGRAM);
        let mut command = scene.command(&format!("fanpipe run jobs {}", self.flags));
        command.env("BAD", self.bad_job.map(|job| job.to_string()).unwrap_or_default());
        command.stdin(Stdio::null()).stderr(File::create(scene.path("stderr")).unwrap());
        if self.reader == Reader::FullDisk {
            command.stdout(File::create("/dev/full").unwrap());
        }
        // All that the run starts stays in its session, where it can be found afterwards.
        // SAFETY: between fork and exec this makes one system call and nothing else.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) }.spawn().unwrap()
    }
}

/// The living processes of a session.
fn members(session: u32) -> Vec<String> {
    let stats = std::fs::read_dir("/proc").unwrap().flatten();
    let stats = stats.filter_map(|entry| std::fs::read_to_string(entry.path().join("stat")).ok());
    let is_member = |stat: &String| {
        let fields = Vec::from_iter(stat.rsplit(") ").next().unwrap().split(' '));
        fields[0] != "Z" && fields[3] == session.to_string()
    };
    stats.filter(is_member).collect()
}

/// Kills what is left of a session, so that a failing test leaves nothing behind.
struct Sweeper(u32);

impl Drop for Sweeper {
    fn drop(&mut self) {
        for stat in members(self.0) {
            let pid = stat.split(' ').next().and_then(|pid| Pid::from_raw(pid.parse().ok()?));
            let _ = pid.map(|pid| kill_process(pid, Signal::KILL));
        }
    }
}

/// Carries out a plan, and returns whether the run exited 0.
fn check(seed: u64) -> bool {
    let (scene, plan) = (Scene::in_default_mode(), Plan::random(&mut Rng::with_seed(seed)));
    let mut run = plan.start(&scene);
    let _sweeper = Sweeper(run.id());
    let most = if let Reader::LeavesAfter(lines) = plan.reader { lines } else { usize::MAX };
    let stdout = run.stdout.take();
    let reader = std::thread::spawn(move || {
        let lines = stdout.into_iter().flat_map(|pipe| BufReader::new(pipe).lines());
        lines.take(most).map(|line| line.unwrap() + "\n").collect::<String>()
    });
    for &(pause, signal) in &plan.signals {
        // This waits for nothing. It only varies the moment at which the signal comes.
        std::thread::sleep(Duration::from_millis(pause));
        let _ = kill_process_group(Pid::from_child(&run), signal);
    }

    let about = format!("seed {seed}, {plan:?}");
    eventually(&format!("the end of {about}"), || run.try_wait().unwrap().is_some());
    eventually(&format!("the end of all processes of {about}"), || members(run.id()).is_empty());
    let (output, succeeded) = (reader.join().unwrap(), run.wait().unwrap().success());
    let about = format!("{about}\n{}", scene.read("stderr"));
    assert!(!about.contains("panicked"), "{about}");

    let has_trouble = plan.bad_job.is_some()
        || !plan.signals.is_empty()
        || plan.reader == Reader::FullDisk
        || plan.flags.contains("--joblog /dev/full");
    assert!(succeeded || has_trouble, "a run with no trouble failed: {about}");
    if succeeded && !matches!(plan.reader, Reader::LeavesAfter(_)) {
        let all = numbers(0..plan.jobs);
        let runs = scene.read("runs");
        assert_eq!(BTreeSet::from_iter(runs.lines()), BTreeSet::from_iter(all.lines()), "{about}");
        let output = if plan.flags.contains("-k") { output } else { sorted(&output) };
        assert_eq!(output, all, "{about}");
        assert!(!plan.flags.contains("--joblog /dev/full"), "{about}");
    }
    succeeded
}

#[test]
fn a_run_ends_cleanly_and_exits_0_only_if_its_work_was_done() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, runs): (u64, u64) = (number("CHAOS_SEED", 0), number("CHAOS_RUNS", 60));
    let successes = (first..first + runs).filter(|&seed| check(seed)).count() as u64;
    assert!(successes >= runs / 10, "only {successes} runs exited 0, so little was checked");
}
