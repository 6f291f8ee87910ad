//! Spools of each format version.

use std::fs;

use super::*;

// Never regenerate a fixture. A new format version gets a fixture of its own.
const VERSION_1: &[u8] = include_bytes!("../fixtures/spool-1.sqlite");

fn from_fixture(file: &[u8]) -> SpoolDevice {
    let spool = SpoolDevice::new();
    fs::create_dir(spool.scene.path("spool")).unwrap();
    spool.scene.write(DATABASE, file);
    spool
}

fn version(spool: &SpoolDevice) -> u32 {
    let database = rusqlite::Connection::open(spool.scene.path(DATABASE)).unwrap();
    database.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

#[test]
fn a_version_1_spool_opens_whole() {
    let spool = from_fixture(VERSION_1);
    spool.await_status(3, 2);
    spool.scene.run("fanpipe spool failed spool").exits(2).logs("use --format frames");
    let failed = spool.scene.run("fanpipe spool failed spool --format frames").exits(0).output;
    assert_eq!(failed, "[\"bad\",{\"hex\":\"ff\"}]\n[\"bad\"]\n");

    assert_eq!(version(&spool), 1);

    let _device = spool.device("");
    let worker = spool.consume(r#"--until-done -- sh -c 'echo "$FANPIPE_ATTEMPT $1"' _ {}"#);
    assert_eq!(worker.finish().exits(0).output, "2 stuck\n1 later\n1 two\tframes\n");
    assert_eq!(version(&spool), 2);
    spool.await_status(0, 2);
    let sum = |key| spool.list().iter().map(|row| row[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!([sum("waiting"), sum("done"), sum("failed")], [0, 3, 2]);
}

#[test]
fn commands_change_a_version_1_spool_without_migrating_it() {
    let spool = from_fixture(VERSION_1);
    spool.command("retry", "").exits(0);
    spool.await_status(5, 0);
    for row in spool.list() {
        assert!(row["time"].is_null());
        spool.command("cancel", row["id"].as_str().unwrap()).exits(0);
    }
    assert_eq!(spool.command("status", "").output, EMPTY);
    assert_eq!(version(&spool), 1);
}
