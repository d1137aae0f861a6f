// Pictures, files and recordings as queries. The URL holds only a token for one.

import { ask, byId, element, say } from "./dom.js";
import { go, known } from "./state.js";

const LONGEST_RECORDING_MS = 30_000;
const SUFFIXES = { image: /\.(hei[cf]|avif)$/i, audio: /\.(opus|m4a|flac)$/i, video: /\.(mov|mkv)$/i };

export const attached = new Map();

const encoded = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.readAsDataURL(file);
  });

async function plainText(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const marked = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()];
  let text;
  try {
    text = new TextDecoder(marked ?? "utf-8", { fatal: true }).decode(bytes);
  } catch {
    text = new TextDecoder("windows-1252").decode(bytes);
  }
  if (text.includes("\0") || text.startsWith("%PDF")) throw new Error("Not text");
  return text;
}

export async function attach(file) {
  const field = Object.keys(SUFFIXES).find((kind) => file.type.startsWith(kind) || SUFFIXES[kind].test(file.name)) ?? "text";
  if (file.size > known.health.limits.json_bytes * 0.7) return say(`${file.name} is too large to be a query.`, "error");
  const data = await (field === "text" ? plainText(file) : encoded(file)).catch(() => null);
  if (!data) {
    const remedy = "Add a document to a collection, and then use “More like this”.";
    return say(`${file.name} is not a picture, a recording, a video or plain text. ${remedy}`, "error");
  }
  const token = Math.random().toString(36).slice(2, 8);
  attached.set(token, { field, data, name: file.name, url: URL.createObjectURL(file) });
  go({ with: token, like: "", q: byId("query").value.trim(), limit: "" });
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
    attach(new File([data], data.type.includes("mp4") ? "recording.m4a" : "recording.webm", { type: "audio/*" }));
  };
  recorder.start();
  byId("record").ariaPressed = "true";
  say("Listening. Press the microphone again to search.");
}
