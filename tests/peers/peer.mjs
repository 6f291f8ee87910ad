// The roles of peer.py, on the promise API of Node's zeromq.
import { createInterface } from "node:readline";
import * as zmq from "zeromq";

const [role, address, last] = process.argv.slice(2);

if (role.endsWith("proxy")) {
  const proxy =
    role === "proxy"
      ? [new zmq.Pull(), new zmq.Push()]
      : [new zmq.XSubscriber(), new zmq.XPublisher()];
  await proxy[0].bind(address);
  await proxy[1].bind(last);
  const relay = async (from, to) => {
    for await (const frames of from) await to.send(frames);
  };
  if (role === "xproxy") relay(proxy[1], proxy[0]);
  await relay(proxy[0], proxy[1]);
}

const kinds = { push: zmq.Push, pull: zmq.Pull, pub: zmq.XPublisher, sub: zmq.Subscriber };
const socket = new kinds[role]();
// libzmq reports a wrong socket type only as a disconnect.
const handshake = new Promise((resolve) => {
  socket.events.on("handshake", () => resolve("succeeded"));
  socket.events.on("disconnect", () => resolve("failed"));
});
if (address.startsWith("@")) await socket.bind(address.slice(1));
else socket.connect(address);
console.error("handshake", await handshake);
if (role === "sub") socket.subscribe();
if (role === "pub") await socket.receive();

if (role === "push" || role === "pub") {
  for await (const line of createInterface({ input: process.stdin })) {
    await socket.send(JSON.parse(line).map((frame) => Buffer.from(frame, "hex")));
  }
  // The test ends this process.
  setInterval(() => socket, 1000);
} else {
  for (let left = Number(last); left > 0; left--) {
    const frames = await socket.receive();
    console.log(JSON.stringify(frames.map((frame) => frame.toString("hex"))));
  }
  socket.close();
}
