//! Input as people type it or give it by mistake, and the warnings for a failed batch.

use crate::columns::run;
use crate::support::*;

#[test]
fn tabs_around_a_field_are_dropped_unless_they_separate() {
    for (table, fields) in [("a,b\n1\t,\t \"\t2\"\t\n", "[1][\t2]"), ("a\tb\n\t2\n", "[][2]")] {
        let line = "fanpipe run --format csv --header -- printf [%s][%s] {a} {b}";
        assert_eq!(Scene::new().feed(line, table).finish().exits(0).output.trim_end(), fields);
    }
}

#[test]
fn spaces_around_a_field_count_only_in_quotes() {
    let scene = Scene::new();
    let table = "lr, out \n0.1, a b.txt\n  \n 0.2 ,  \" c, d \" \n0.3, \n";
    let line = "fanpipe run -k -j 1 --format csv --header --failed failed -- \
        sh -c 'echo \"[$1][$2]\"; false' _ {lr} {out}";
    let ended = scene.feed(line, table).finish().exits(1);
    assert_eq!(ended.output, "[0.1][a b.txt]\n[0.2][ c, d ]\n[0.3][]\n");
    assert_eq!(scene.read("failed"), "lr,out\n0.1,a b.txt\n0.2,\" c, d \"\n0.3,\n");
}

#[test]
fn a_rows_only_field_is_one_column() {
    let (scene, table) = (Scene::new(), "\"a\tb\"\n\"{\"\"k\"\":5}\"\n");
    let expected = "a\tb\n{\"k\":5}\n";
    let line = "fanpipe run -k --format csv -- echo";
    assert_eq!(scene.feed(format!("{line} {{1}}"), table).finish().exits(0).output, expected);
    scene.feed(format!("{line} {{2}}"), table).finish().exits(2).logs("it has only {1}");
    assert_eq!(run(&scene, "-k --format csv", "--columns -- echo {1}", table).0.output, expected);
}

#[test]
fn a_number_that_json_lacks_is_named() {
    let input = "{\"a\": 1, \"b\": NaN}\n{\"a\": [-Infinity]}\n{\"a\": \"NaN\"}\n";
    for column in ["{a}", "{1}"] {
        let line = format!("fanpipe run --columns -- echo {column}");
        let ended = Scene::new().feed(line, input).finish().exits(1);
        assert_eq!(ended.logs("it holds NaN").logs("it holds Infinity").output, "NaN\n");
    }
}

#[test]
fn lines_that_end_with_a_return_alone_are_refused() {
    let scene = Scene::new();
    scene.write("list", "a\rb\r");
    scene.run("producer -b 0 list").exits(2).logs(r"--delimiter '\r'");
    let piped = scene.feed("fanpipe run -- echo {}", "a\rb\r").finish().exits(2);
    assert_eq!(piped.logs("carriage return").output, "");
    assert_eq!(scene.run(r"fanpipe run -k --delimiter '\r' list -- echo {}").output, "a\nb\n");
}

#[test]
fn a_binary_file_is_refused_before_any_job() {
    let scene = Scene::new();
    scene.write("list", "a\n");
    for picture in [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], b"\xff\xd8\xff\xe0\0\x10JFIF\n"] {
        scene.write("picture", picture);
        let named = scene.run("fanpipe run list picture -- echo {}");
        let piped = scene.feed("fanpipe run -- echo {}", picture).finish();
        assert!(piped.log.contains("line; if NULs end") && named.log.contains("line; to make"));
        for ended in [named, piped, scene.run("producer -b 0 --echo list picture")] {
            assert_eq!(ended.exits(2).logs("pipe the names in").output, "");
        }
    }
}

#[test]
fn text_with_nul_bytes_still_runs() {
    let scene = Scene::new();
    let utf16 = Vec::from_iter("\u{feff}a\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    for (flags, list) in [("", &*utf16), ("-0", b"a\0b\0"), (r"--delimiter '\0'", b"a\0b")] {
        scene.write("list", list);
        let ended = scene.run(format!("fanpipe run -k {flags} list -- echo {{}}"));
        assert_eq!(ended.exits(0).output, "a\nb\n");
    }
}

#[test]
fn a_failed_batch_gets_one_warning() {
    let (scene, input) = (Scene::new(), numbers(0..5000));
    let worker = "--batch 5000 -- sh -c 'echo >> commands; echo oops >&2; false'";
    for flags in ["", "-k", "-k --failed failed", "run"] {
        scene.write("commands", "");
        let ended = match flags {
            "run" => scene.feed(format!("fanpipe run {worker}"), &*input).finish(),
            flags => run(&scene, flags, worker, &input).0,
        };
        let ended = ended.exits(1).logs("jobs after it failed").counts("0 done, 5000 failed");
        assert_eq!(ended.log.matches("exit status 1").count(), scene.read("commands").len());
    }
}
