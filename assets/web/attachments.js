// Pictures, files and recordings as queries. The URL holds only a token for one.

import { ask, byId, element, say } from "./dom.js";
import { UNLIKE, go, known } from "./state.js";

const LONGEST_RECORDING_MS = 30_000;

export const attached = new Map();

const encoded = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.readAsDataURL(file);
  });

// A picture or a recording is embedded with the words. Any other file is read as if it were added.
export async function attach(file, field = file.type.startsWith("image") && !/svg|tiff/.test(file.type) ? "image" : "file") {
  if (file.size > known.health.limits.json_bytes * 0.7) return say(`${file.name} is too large to be a query. Add it, and use “More like this”.`, "error");
  const data = await encoded(file).catch(() => null);
  if (!data || !file.size) return say(`${file.name} is empty, or cannot be read.`, "error");
  const token = Math.random().toString(36).slice(2, 8);
  attached.set(token, { field, data, name: file.name, url: URL.createObjectURL(file) });
  go({ with: token, ...UNLIKE, q: byId("query").value.trim(), weak: "" });
}

let recorder = null;

export async function toggleRecording() {
  if (recorder) return recorder.stop();
  if (!navigator.mediaDevices) {
    const why = "Browsers allow the microphone only on localhost or over HTTPS. Start the server with --tls-cert and --tls-key, or attach a recording.";
    return ask("The microphone is off here", element("p", {}, why));
  }
  let stream;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ audio: true });
  } catch (error) {
    return say(`The microphone cannot be used: ${error.message}.`, "error");
  }
  recorder = new MediaRecorder(stream);
  const timer = setTimeout(() => recorder.stop(), LONGEST_RECORDING_MS);
  recorder.ondataavailable = ({ data }) => {
    clearTimeout(timer);
    for (const track of stream.getTracks()) track.stop();
    recorder = null;
    byId("record").ariaPressed = "false";
    if (!data.size) return say("Nothing was recorded.", "error");
    attach(new File([data], data.type.includes("mp4") ? "recording.m4a" : "recording.webm", { type: "audio/*" }), "audio");
  };
  recorder.start();
  byId("record").ariaPressed = "true";
  say("Listening. Press the microphone again to search.");
}
