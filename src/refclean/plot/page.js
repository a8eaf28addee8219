// Unpack BokehJS, draw the figures of this page, and fit a surrounding frame to them.
const packed = Uint8Array.from(atob(document.getElementById("bokeh").text), (c) => c.charCodeAt(0));
const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const holder = {};
new Function(await new Response(stream).text()).call(holder);
holder.Bokeh.set_log_level("warn");
for (const script of document.querySelectorAll("script.figure")) {
  await holder.Bokeh.embed.embed_item(JSON.parse(script.text), script.parentElement);
}
if (frameElement) {
  const fit = () => (frameElement.style.height = `${document.body.scrollHeight + 20}px`);
  new ResizeObserver(fit).observe(document.body);
}
