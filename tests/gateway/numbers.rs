//! JSON keeps its text, and AMF3 refuses a number that it would change.

use super::*;

const SERIALIZER: &str = "<serializer>json</serializer>";

const VALUE: &str = r#"{"b": 1.0,"10":[123456789012345678901234567890, 1e400,-0,1E+2],"a":0.10000000000000000001,"s":" \u00e9\n"}"#;

#[test]
fn json_keeps_its_text_between_web_clients_and_zeromq() {
    let (output, input) = (free_port(), free_port());
    let (reader, sender) = (socket(zmq::PULL), socket(zmq::PUSH));
    let gateway = Gateway::start(destination("queue", output, input, SERIALIZER), "");
    let mut socket = gateway.web_socket("");
    let event = |properties| format!(r#"{{"topic":"","properties":{properties},"value":{VALUE}}}"#);
    gateway.post("", JSON, VALUE);
    assert_eq!(next_text(&mut socket), event("{}"));
    socket.send(VALUE.into()).unwrap();
    assert_eq!(next_text(&mut socket), event("{}"));
    confirm(&mut socket);
    leave(socket);

    let mut stream = gateway.subscribe("");
    sender.bind(&tcp(input)).unwrap();
    sender.send_multipart(["", VALUE, "application/json", VALUE], 0).unwrap();
    assert_eq!(stream.next_field("data"), event(VALUE));
    drop(stream);
    gateway.await_vacancy();

    reader.connect(&tcp(output)).unwrap();
    gateway.post("", JSON, VALUE);
    assert_eq!(reader.recv_multipart(0).unwrap()[3], VALUE.as_bytes());
}

#[test]
fn json_becomes_one_line() {
    let gateway = start_loop("topic", &format!("{SERIALIZER}{RAW}"));
    let mut stream = gateway.subscribe("");
    gateway.post("", JSON, "\u{feff}{\r\n  \"a b\": 1.50,\r  \"c\": [\n\t1e400\n  ]\n}\n");
    assert_eq!(stream.next_event()["frames"][0], r#"{"a b": 1.50,"c": [1e400]}"#);
    for bad in [&b"1\n2"[..], b"\"a\nb\"", b"\"\xff\"", b"01", b""] {
        assert_eq!(gateway.request("POST /destinations/D", JSON, bad).status, 400);
    }
}

#[test]
fn amf3_names_the_number_that_it_cannot_hold() {
    let gateway = start_loop("topic", "");
    let mut socket = gateway.web_socket("");
    let long = format!("0.{}", "1".repeat(100_000));
    for number in [
        "9007199254740993",
        "18446744073709551617",
        "-123456789012345678901234567890",
        "0.10000000000000000001",
        "9007199254740993.0",
        "1e400",
        "1e-400",
        &long,
    ] {
        let value = format!(r#"{{"\\":[true,{{"$date":{number}}}]}}"#);
        let answer = gateway.request("POST /destinations/D", JSON, value.as_bytes());
        let says = format!("AMF3 cannot hold the number {number:.60}");
        assert!(answer.status == 400 && answer.text().contains(&says), "{says}");
        socket.send(number.into()).unwrap();
        assert!(next_text(&mut socket).contains(&says), "{says}");
    }
    for held in [
        "1.0",
        "0.1",
        "0.10000000000000001",
        "-1.500000000000000000000000",
        "18446744073709551616",
        "5.684341886080802e-14",
        "1E23",
        "5e-324",
        "0e999",
        r#""\"1e400""#,
    ] {
        gateway.post("", JSON, held);
        assert_eq!(next_event(&mut socket)["value"], held.parse::<Value>().unwrap());
    }
}
