// The roles of peer.py, on the callback API that most Node tutorials use.
import { createInterface } from "node:readline";
import zmq from "zeromq/v5-compat.js";

const [role, address, last] = process.argv.slice(2);

if (role.endsWith("proxy")) {
  const kinds = role === "proxy" ? ["pull", "push"] : ["xsub", "xpub"];
  const [front, back] = kinds.map((kind) => zmq.socket(kind));
  front.bind(address);
  back.bind(last);
  front.on("message", (...frames) => back.send(frames));
  if (role === "xproxy") back.on("message", (...frames) => front.send(frames));
} else if (role === "push" || role === "pub") {
  const socket = zmq.socket(role === "pub" ? "xpub" : role);
  const sendInput = () =>
    createInterface({ input: process.stdin }).on("line", (line) =>
      socket.send(JSON.parse(line).map((frame) => Buffer.from(frame, "hex"))),
    );
  socket.connect(address);
  if (role === "pub") socket.once("message", sendInput);
  else sendInput();
  // The test ends this process.
  setInterval(() => socket, 1000);
} else {
  const socket = zmq.socket(role);
  let left = Number(last);
  socket.connect(address);
  if (role === "sub") socket.subscribe("");
  socket.on("message", (...frames) => {
    console.log(JSON.stringify(frames.map((frame) => frame.toString("hex"))));
    if (--left === 0) socket.close();
  });
}
