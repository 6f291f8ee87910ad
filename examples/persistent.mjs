// A worker that stays loaded, and counts the words of each job:
//
//     fanpipe-consumer --persistent -- node examples/persistent.mjs

import { createInterface } from "node:readline";

/** @param {object} message */
function send(message) {
  console.log(JSON.stringify(message));
}

/** @param {unknown} job */
function countWords(job) {
  if (typeof job !== "string") throw new Error("the job is not one frame of UTF-8 text");
  return job.match(/\S+/g)?.length ?? 0;
}

send({ fanpipe: 1 });
for await (const line of createInterface({ input: process.stdin })) {
  const { id, job } = JSON.parse(line);
  try {
    send({ id, output: String(countWords(job)) });
  } catch (error) {
    send({ id, error: String(error) });
  }
}
