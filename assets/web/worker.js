// The service worker. It takes the files that other apps share to the page, and says so when the server cannot be reached.
// It stores no reply of the server's, so nothing private stays on the device.

const AWAY = `<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark"><meta http-equiv="refresh" content="5"><title>crossfind</title>
<h1>The server cannot be reached</h1><p>Is crossfind running, and is this device on its network? This page will carry on when the server is back.`;

// Any site can post a form here, so the files only wait. The page asks before it adds them.
async function keepShared(request) {
  const [form, cache] = [await request.formData(), await caches.open("shared")];
  const files = form.getAll("files").filter((file) => file.name);
  const text = [...new Set([form.get("text"), form.get("url")])].filter(Boolean).join("\n");
  if (text || (!files.length && form.get("title"))) files.push(new File([text || form.get("title")], `${form.get("title") || "Shared text"}.txt`));
  for (const file of files) {
    const about = new URLSearchParams({ name: file.name, modified: file.lastModified, id: crypto.randomUUID() });
    await cache.put(`/shared?${about}`, new Response(file));
  }
  return Response.redirect("/?view=add", 303);
}

self.addEventListener("install", () => self.skipWaiting());

self.addEventListener("fetch", (event) => {
  const { method, mode, url } = event.request;
  const { pathname } = new URL(url);
  if (method === "POST" && pathname === "/share") event.respondWith(keepShared(event.request));
  else if (mode === "navigate" && pathname === "/") event.respondWith(fetch(event.request).catch(() => new Response(AWAY, { headers: { "content-type": "text/html" } })));
});
