// A thing's one-hop neighbourhood. Nodes are laid out in two columns, so they cannot overlap.

import { sendRequest } from "../shared/api.js";
import { createSvgElement, h, renderButton, setChildrenKeepingFocus } from "../shared/dom.js";
import { showErrorToast } from "../shared/edits.js";
import { getThingUrl, renderReferenceImage, renderThingName } from "../shared/things.js";

const PAGE_SIZE = 10;

export const fetchNeighbors = (nameOrId, offset = 0, signal = null) =>
  sendRequest("GET", "/neighbours", { query: { of: nameOrId, offset, limit: PAGE_SIZE }, signal });

function renderNode({ name, id, photo: digest, direction, fact }) {
  const edgeLabel = direction === "out" ? fact.relation : `${fact.relation} → ${fact.object}`;
  const lines = [h("small", {}, edgeLabel), " ", h("span", {}, renderThingName(name, id))];
  const link = h(
    "a",
    { class: `node ${direction}`, href: getThingUrl(id || name), title: name },
    digest && renderReferenceImage(name, digest),
    h("span", { class: "node-text" }, direction === "out" ? lines : lines.reverse()),
  );
  return h("li", {}, link);
}

/** Returns Bézier curves from the centre of a 100 × 100 view box to evenly spaced points at `x`. */
const renderEdges = (neighbors, x) =>
  neighbors.map(({ direction }, index) => {
    const [y, controlX] = [((index + 0.5) * 100) / neighbors.length, (50 + x) / 2];
    return createSvgElement("path", {
      class: direction,
      d: `M50 50C${controlX} 50 ${controlX} ${y} ${x} ${y}`,
    });
  });

function renderGraph({ centre, items }) {
  // Exclude self-loops: a thing's id is also stored as a fact.
  const neighbors = items.filter(({ id }) => !id || id !== centre.id);
  const splitIndex = Math.floor(neighbors.length / 2);
  const [left, right] = [neighbors.slice(0, splitIndex), neighbors.slice(splitIndex)];
  const attributes = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
  const edges = createSvgElement("svg", attributes, renderEdges(left, 0), renderEdges(right, 100));
  return h(
    "div",
    { class: "graph", role: "group", "aria-label": `Neighbours of ${centre.name}` },
    h("ul", {}, left.map(renderNode)),
    h("div", { class: "graph-center" }, edges, renderReferenceImage(centre.name, centre.photo)),
    h("ul", {}, right.map(renderNode)),
  );
}

/** `firstPage` is the result of `fetchNeighbors(nameOrId)`. */
export function renderGraphCard(nameOrId, firstPage) {
  const element = h("div", { class: "card graph-card" });

  function showPage(page) {
    const offset = page.next ?? 0;
    const loadNextPage = () => fetchNeighbors(nameOrId, offset).then(showPage, showErrorToast);
    const label = offset ? "Further neighbours" : "Back to the first";
    setChildrenKeepingFocus(
      element,
      renderGraph(page),
      firstPage.next && renderButton(label, loadNextPage, { class: "small load-more" }),
    );
  }

  showPage(firstPage);
  return element;
}
