//! Reads the ZeroMQ destinations out of WebORB's `messaging-config.xml`.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use fanpipe_core::format::read_text;
use fanpipe_core::modes::Mode;
use fanpipe_core::{Address, Endpoint};
use roxmltree::{Document, Node};

use crate::factory::{self, MessageFactory};
use crate::serializer::{Amf3, Json, Serializer};

const LONGEST_FILE: u64 = 4 << 20;

/// Each takes up to four of libzmq's 1023 sockets.
const MOST_DESTINATIONS: usize = 200;

const SETTINGS: [&str; 5] =
    ["publish-uri", "subscribe-uri", "type", "serializer", "message-factory"];

/// The choices for a setting. The first is the default, and the last is WebORB's name for that.
type Choices<T, const N: usize> = [(&'static str, T); N];

const SERIALIZERS: Choices<&dyn Serializer, 3> =
    [("amf3", &Amf3), ("json", &Json), ("weborb.util.io.Serializer", &Amf3)];

const FACTORIES: Choices<&dyn MessageFactory, 4> = [
    ("default", &factory::Enveloped),
    ("raw", &factory::Raw),
    ("symbol", &factory::Symbol),
    ("weborb.messaging.v3.zmq.DefaultMessageFactory", &factory::Enveloped),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Topic,
    Queue,
}

impl Kind {
    pub fn name(self) -> &'static str {
        if self == Self::Topic { "topic" } else { "queue" }
    }

    pub fn mode(self) -> Mode {
        if self == Self::Topic { Mode::Pubsub } else { Mode::Plain }
    }
}

pub struct Config {
    pub id: String,
    pub kind: Kind,
    pub publish: Option<Address>,
    pub can_subscribe: bool,
    /// Where outside programs publish. `None` if `subscribe-uri` is our own socket.
    pub outside: Option<Endpoint>,
    pub serializer: &'static dyn Serializer,
    pub factory: &'static dyn MessageFactory,
}

pub fn read(path: &Path) -> anyhow::Result<Vec<Config>> {
    let configs = read_text(path, LONGEST_FILE).and_then(|text| parse(&text));
    configs.with_context(|| format!("cannot use {}", path.display()))
}

fn parse(text: &str) -> anyhow::Result<Vec<Config>> {
    // With no DTD there are no entities, external or not.
    let document = Document::parse(text.trim_end()).map_err(|error| match error {
        roxmltree::Error::DtdDetected => anyhow!("a DOCTYPE is not supported; remove it"),
        error => anyhow!("it is not well-formed XML: {error}"),
    })?;
    let mut configs: Vec<Config> = Vec::new();
    for zmq in document.descendants().filter(|node| is(*node, "zmq")) {
        let properties = zmq.parent().filter(|node| is(*node, "properties"));
        let destination =
            properties.and_then(|node| node.parent()).filter(|node| is(*node, "destination"));
        let Some((properties, destination)) = properties.zip(destination) else {
            return Err(fault(zmq, "<zmq> belongs in the <properties> of a <destination>"));
        };
        let config = read_destination(destination, properties, zmq)?;
        if configs.iter().any(|earlier| earlier.id == config.id) {
            return Err(fault(destination, format!("the id {} is taken already", config.id)));
        }
        configs.push(config);
        ensure!(configs.len() <= MOST_DESTINATIONS, "it has over {MOST_DESTINATIONS} destinations");
    }
    ensure!(!configs.is_empty(), "it has no <destination> with <properties><zmq>");
    Ok(configs)
}

fn read_destination(destination: Node, properties: Node, zmq: Node) -> anyhow::Result<Config> {
    let id = destination.attributes().find(|attribute| attribute.name().eq_ignore_ascii_case("id"));
    let id = id.map(|id| id.value().trim()).filter(|id| !["", ".", ".."].contains(id));
    let id = id.ok_or_else(|| fault(destination, "a destination needs an id"))?;
    refuse_what_we_lack(properties, zmq)?;

    let (publish, subscribe) = (address(zmq, "publish-uri")?, address(zmq, "subscribe-uri")?);
    if publish.is_none() && subscribe.is_none() {
        return Err(fault(zmq, "give a <publish-uri>, a <subscribe-uri> or both"));
    }
    let kinds = [("topic", Kind::Topic), ("queue", Kind::Queue)];
    let kind = choose(zmq, "type", &kinds)?;
    let is_own = |address: &Address| publish.as_ref().is_some_and(|own| address.reaches(own));
    let endpoint = |address: Address| match address.is_wildcard() {
        true => Endpoint::Bind(address),
        false => Endpoint::Connect(address),
    };
    Ok(Config {
        id: id.into(),
        kind: kind.ok_or_else(|| fault(zmq, "give a <type>: topic or queue"))?,
        can_subscribe: subscribe.is_some(),
        outside: subscribe.filter(|address| !is_own(address)).map(endpoint),
        publish,
        serializer: choose(zmq, "serializer", &SERIALIZERS)?.unwrap_or(SERIALIZERS[0].1),
        factory: choose(zmq, "message-factory", &FACTORIES)?.unwrap_or(FACTORIES[0].1),
    })
}

fn refuse_what_we_lack(properties: Node, zmq: Node) -> anyhow::Result<()> {
    let is_known = |node: &Node| SETTINGS.iter().any(|name| is(*node, name));
    if let Some(unknown) = zmq.children().find(|node| node.is_element() && !is_known(node)) {
        let (name, known) = (unknown.tag_name().name(), SETTINGS.join(", "));
        return Err(fault(unknown, format!("<{name}> is no setting; choose from {known}")));
    }
    choose(
        properties,
        "message-service-handler",
        &[("weborb.messaging.v3.zmq.ZMQServiceHandler", ())],
    )?;
    if let Some(server) = child(properties, "server")?
        && let Some(durable) = child(server, "durable")?
        && choose(server, "durable", &[("false", false), ("true", true)])? == Some(true)
    {
        let cure = "set it to false, and to keep messages, feed a `fanpipe-device --spool`";
        return Err(fault(durable, format!("durable destinations are not supported; {cure}")));
    }
    Ok(())
}

fn choose<T: Copy>(parent: Node, name: &str, choices: &[(&str, T)]) -> anyhow::Result<Option<T>> {
    let Some((node, text)) = setting(parent, name)? else { return Ok(None) };
    match choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(&text)) {
        Some(&(_, chosen)) => Ok(Some(chosen)),
        None => {
            let names = Vec::from_iter(choices.iter().map(|(choice, _)| *choice)).join(", ");
            Err(fault(node, format!("<{name}> cannot be {text}; choose from {names}")))
        }
    }
}

fn address(zmq: Node, name: &str) -> anyhow::Result<Option<Address>> {
    let Some((node, text)) = setting(zmq, name)? else { return Ok(None) };
    match Address::parse(&text, 0) {
        Ok(Address::Tcp { port: 0, .. }) => Err(fault(node, format!("<{name}> needs a port"))),
        Ok(address) => Ok(Some(address)),
        Err(cause) => Err(fault(node, format!("{cause}; write tcp://HOST:PORT or ipc://PATH"))),
    }
}

/// An empty element counts as absent.
fn setting<'a>(parent: Node<'a, 'a>, name: &str) -> anyhow::Result<Option<(Node<'a, 'a>, String)>> {
    let Some(node) = child(parent, name)? else { return Ok(None) };
    let text: String =
        node.children().filter(Node::is_text).filter_map(|text| text.text()).collect();
    Ok(Some((node, text.trim().to_owned())).filter(|(_, text)| !text.is_empty()))
}

fn child<'a>(parent: Node<'a, 'a>, name: &str) -> anyhow::Result<Option<Node<'a, 'a>>> {
    let mut found = parent.children().filter(|node| is(*node, name));
    match (found.next(), found.next()) {
        (_, Some(second)) => bail!(fault(second, format!("<{name}> is given twice"))),
        (first, None) => Ok(first),
    }
}

fn is(node: Node, name: &str) -> bool {
    node.tag_name().name().eq_ignore_ascii_case(name)
}

fn fault(node: Node, cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("line {}: {cause}", node.document().text_pos_at(node.range().start).row)
}
