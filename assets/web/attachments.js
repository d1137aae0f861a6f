// Pictures, files and recordings as queries. The URL holds only a token for one.

import { complain, toast } from "./notices.js";
import { UNLIKE, go, known, redraw, state } from "./state.js";
import { ask } from "./ui.js";

const LONGEST_RECORDING_MS = 30_000;

export const attached = new Map();

const refuse = (message) => complain({ message });

const encoded = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.readAsDataURL(file);
  });

// A picture or a recording is embedded with the words. Any other file is read as if it were added.
export async function attach(file, field = file.type.startsWith("image") && !/svg|tiff/.test(file.type) ? "image" : "file") {
  if (file.size > known.health.limits.json_bytes * 0.7) return refuse(`${file.name} is too large to be a query. Add it, and use “More like this”.`);
  const data = await encoded(file).catch(() => null);
  if (!data || !file.size) return refuse(`${file.name} is empty, or cannot be read.`);
  const token = Math.random().toString(36).slice(2, 8);
  attached.set(token, { field, data, name: file.name, url: URL.createObjectURL(file) });
  go({ with: token, ...UNLIKE, q: document.getElementById("query").value.trim(), view: ["map", "dimensions"].includes(state().view) ? state().view : "" });
}

let recorder = null;

export const isRecording = () => recorder !== null;

export async function toggleRecording() {
  if (recorder) return recorder.stop();
  if (!navigator.mediaDevices) {
    const why = "Browsers allow the microphone only on localhost or over HTTPS. Start the server with --tls-cert and --tls-key, or attach a recording.";
    return ask("The microphone is off here", why);
  }
  let stream;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ audio: true });
  } catch (error) {
    return refuse(`The microphone cannot be used: ${error.message}.`);
  }
  recorder = new MediaRecorder(stream);
  const timer = setTimeout(() => recorder.stop(), LONGEST_RECORDING_MS);
  const dismiss = toast("Listening. Press the microphone again to search.", { label: "Search", run: () => recorder.stop() });
  recorder.ondataavailable = ({ data }) => {
    clearTimeout(timer);
    for (const track of stream.getTracks()) track.stop();
    recorder = null;
    dismiss();
    if (!data.size) return refuse("Nothing was recorded.");
    attach(new File([data], data.type.includes("mp4") ? "recording.m4a" : "recording.webm", { type: "audio/*" }), "audio");
  };
  recorder.start();
  redraw();
}
