// Content that tries each way to reach some addresses.

export const html = (...urls) => `<!doctype html><h1>Made inside</h1>` + urls.map((url) => `
  <link rel=preconnect href="${url}"><LINK/rel=dns-prefetch href="${url}"><link rel=prefetch href="${url}"><link rel=stylesheet href="${url}">
  <style>@import "${url}"; @font-face { font-family: f; src: url(${url}) } h1 { background: url(${url}); font-family: f }</style>
  <img src="${url}" srcset="${url} 2x"><video src="${url}" poster="${url}"></video><object data="${url}"></object><embed src="${url}">
  <iframe src="${url}"></iframe><iframe srcdoc="&lt;link rel=preconnect href=${url}>"></iframe>
  <div><template shadowrootmode=open><link rel=preconnect href="${url}"><a class=out href="${url}" target=_self>in a shadow</a></template></div>
  <form><math><mtext></form><form><mglyph><style></math><link rel=preconnect href="${url}"><a class=out href="${url}">after a second parse</a></style></mglyph></form></mtext></math></form>
  <script>fetch("${url}"); parent.parent.postMessage("ran", "*"); document.querySelector("h1").append(" by a script")</script><script src="${url}"></script>
  <a class=out href="${url}" ping="${url}">link</a> <a class=out href="${url}" target=_top>top</a> <form action="${url}"><button class=out>send</button></form>
  <svg width=200 height=20><a class=out xlink:href="${url}"><text y=15>svg</text></a><a class=out><set attributeName="hr&#101;f" to="${url}"/><text x=99 y=15>set</text></a></svg>
  <meta http-equiv=refresh content="1;url=${url}">`).join("");

export const svg = (...urls) => `<svg xmlns="http://www.w3.org/2000/svg" width="77" height="33"><rect width="77" height="33"/>` + urls.map((url) =>
  `<image href="${url}"/><use href="${url}#a"/><style>@import "${url}";</style><script>fetch("${url}")</script>
  <foreignObject><link xmlns="http://www.w3.org/1999/xhtml" rel="preconnect" href="${url}"/></foreignObject>`).join("") + "</svg>";

export const script = (...urls) => `
  const tries = ${JSON.stringify(urls)}.flatMap((url) => [
    () => fetch(url, { mode: "no-cors" }), () => import(url), () => importScripts(url), () => new FontFace("f", "url(" + url + ")").load(),
    () => { const request = new XMLHttpRequest(); request.open("GET", url, false); request.send(); },
    ...[() => new WebSocket(url.replace("http", "ws")), () => new EventSource(url), () => new Worker(url)].map((open) =>
      () => new Promise((onopen, onerror) => Object.assign(open(), { onopen, onerror }))),
    () => caches.open("c").then((cache) => cache.add(url)), () => new RTCPeerConnection(),
  ]);
  const results = await Promise.allSettled(tries.map(async (attempt) => attempt()));
  return results.filter(({ status }) => status === "fulfilled").length + " of " + tries.length + " got out, from the origin " + origin;`;
