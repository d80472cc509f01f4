// Fills the report's page. Users' text enters it only as text nodes, through `element`.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function badge(cluster, text) {
  const swatch = element("span");
  swatch.className = "swatch";
  swatch.style.background = cluster ? cluster.colour : "transparent";
  return element("span", swatch, text);
}

function description(cluster) {
  const exemplars = element("ul", ...cluster.exemplars.map((text) => element("li", text)));
  return element("div", element("b", cluster.name), exemplars);
}

function showCard(cluster) {
  const facts = element(
    "p", `Size ${cluster.size}`, element("br"), `First seen ${cluster.first_seen}`,
    element("br"), `Last seen ${cluster.last_seen}`,
  );
  facts.className = "note";
  const heading = element("h3", badge(cluster, `Cluster ${cluster.id}`));
  byId("card").replaceChildren(heading, facts, description(cluster));
}

// Shows `first` rows, and five times as many at each click, so that a long table opens at once.
function fill(name, items, first, cellsOf) {
  const body = byId(name).tBodies[0];
  const button = byId(`more-${name}`);
  function showUpTo(count) {
    for (const item of items.slice(body.rows.length, count)) {
      body.append(element("tr", ...cellsOf(item).map((cell) => element("td", cell))));
    }
    button.hidden = body.rows.length === items.length;
    button.textContent = `Show more (${items.length - body.rows.length} left)`;
  }
  button.onclick = () => showUpTo(5 * body.rows.length);
  body.replaceChildren();
  showUpTo(first);
}

function fillClusters() {
  const wanted = byId("search").value.trim().toLowerCase();
  const matches = (cluster) =>
    String(cluster.id) === wanted ||
    [cluster.name, ...cluster.exemplars].some((text) => text.toLowerCase().includes(wanted));
  fill("clusters", data.clusters.filter(matches), 50, (cluster) => [
    badge(cluster, cluster.id), cluster.size, cluster.micro_clusters,
    cluster.first_seen, cluster.last_seen, description(cluster),
  ]);
}

fill("events", data.events, 12, (event) => {
  const cluster = data.clusters[event.rank];
  const what = { merged: `merged into ${event.other}`, split: `split from ${event.other}` };
  const about = cluster && (cluster.name || cluster.exemplars[0]);
  return [event.row, event.time, badge(cluster, event.cluster), what[event.event] ?? event.event, about ?? ""];
});
fillClusters();
byId("search").oninput = fillClusters;
if (data.clusters.length) showCard(data.clusters[0]);

const config = { responsive: true, displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]] };
Plotly.newPlot("sizes", data.sizes.data, data.sizes.layout, config);
Plotly.newPlot("map", data.map.data, data.map.layout, config).then((map) =>
  map.on("plotly_hover", ({ points }) => showCard(data.clusters[points[0].customdata])),
);
