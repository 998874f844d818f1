// Entry point: initialises the page and routes `location.hash` to a view.

import "./shared/repeated-clicks.js";
import { createAskView } from "./ask/view.js";
import { createFactsView } from "./facts/view.js";
import { createFilesView } from "./files/view.js";
import { createGridView } from "./grid/view.js";
import { openJoinDialog } from "./join-dialog.js";
import { eventBus, hasToken, loadServerInfo, serverInfo, setToken } from "./shared/api.js";
import {
  $,
  formatCount,
  h,
  ignoreWhilePending,
  renderButton,
  renderError,
  setChildren,
} from "./shared/dom.js";
import { showErrorToast } from "./shared/edits.js";
import { renderIcon } from "./shared/icons.js";
import { createThingDetailView } from "./things/detail-view.js";
import { createThingsView } from "./things/view.js";
import { createTokenView } from "./token-view.js";

const POLL_INTERVAL_MS = 5000;

// A view is {title, element, refresh?}. These are created once, so navigation preserves state.
const sectionViews = {
  ask: createAskView(),
  grid: createGridView(),
  facts: createFactsView(),
  things: createThingsView(),
  files: createFilesView(),
};
let currentView, tokenView;

function showView(view, sectionName) {
  if (view === currentView) return;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const link of $("nav").children) {
    link.ariaCurrent = link.hash === `#${sectionName}` ? "page" : null;
  }
  const isInitialView = !currentView;
  currentView = view;
  document.title = `${view.title} · vkmn`;
  $("main").replaceChildren(view.element);
  scrollTo(0, 0);
  if (!isInitialView) $("h1", view.element).focus({ preventScroll: true });
  view.refresh?.();
}

function handleRoute() {
  const [, routeName, parameter] = /^#?(\w*)=?(.*)/.exec(location.hash);
  const sectionName = Object.hasOwn(sectionViews, routeName) ? routeName : "ask";
  if (routeName === "thing") {
    showView(createThingDetailView(new URLSearchParams(`of=${parameter}`).get("of")), "things");
  } else {
    showView(sectionViews[sectionName], sectionName);
  }
}

function showTokenView() {
  $("nav").hidden = $("#join-button").hidden = true;
  showView((tokenView ??= createTokenView(initializePage)));
}

function handleUnauthorized() {
  const isLoggedIn = !$("nav").hidden;
  showTokenView();
  if (isLoggedIn) tokenView.explainRejection();
}

function showServerInfo() {
  document.body.classList.toggle("guest", !serverInfo.is_owner);
  $("#join-button").hidden = !serverInfo.is_owner;
  document.body.classList.toggle("read-only", !serverInfo.can_edit);
  $("#knowledge-base-summary").textContent = [
    serverInfo.base,
    formatCount(serverInfo.facts, "fact"),
  ]
    .filter(Boolean)
    .join(" · ");
  $("#read-only-banner").hidden = serverInfo.can_edit;
  setChildren(
    $("#read-only-banner"),
    renderIcon("lock"),
    h("span", {}, h("strong", {}, "Editing is off. "), serverInfo.why_not),
    hasToken() && renderButton("Use another token", showTokenView, { class: "borderless small" }),
  );
}

// Errors are ignored: only the header's fact count goes stale, and each view reports its own.
const refreshServerInfo = () => loadServerInfo().catch(() => {});

/** Reloads the current view if another client has changed the knowledge base. */
const pollRevision = ignoreWhilePending(async () => {
  if (document.hidden || $("nav").hidden) return;
  const previousRevision = serverInfo.revision;
  await refreshServerInfo();
  if (serverInfo.revision !== previousRevision) currentView.refresh?.();
});

async function initializePage() {
  if (location.hash.startsWith("#token=")) {
    setToken(location.hash.slice("#token=".length));
    history.replaceState(null, "", "/"); // Keep the token out of shared URLs and bookmarks.
  }
  try {
    await loadServerInfo();
    $("nav").hidden = false;
    handleRoute();
  } catch (error) {
    if (error.status === 401) return tokenView.explainRejection();
    const heading = h("h1", { tabindex: -1 }, "No connection");
    const element = h(
      "section",
      { class: "centered-panel card" },
      heading,
      renderError(error, initializePage),
    );
    showView({ title: "No connection", element });
  }
}

for (const [sectionName, { title }] of Object.entries(sectionViews)) {
  $("nav").append(h("a", { href: `#${sectionName}` }, renderIcon(sectionName), title));
}
eventBus.addEventListener("info-loaded", showServerInfo);
eventBus.addEventListener("unauthorized", handleUnauthorized);
eventBus.addEventListener("retrying", ({ detail: requestCount }) => {
  const text = requestCount ? "The server is busy. Trying again…" : "";
  if ($("#retry-status").textContent !== text) $("#retry-status").textContent = text;
});
eventBus.addEventListener("edited", () => {
  currentView.refresh?.();
  refreshServerInfo();
});
addEventListener("hashchange", () => {
  if ($("nav").hidden || location.hash.startsWith("#token=")) return initializePage();
  handleRoute();
  refreshServerInfo();
});
setChildren($("#join-button"), renderIcon("phone"), h("span", {}, "Phone")).addEventListener(
  "click",
  ignoreWhilePending(() => openJoinDialog().catch(showErrorToast)),
);
setInterval(pollRevision, POLL_INTERVAL_MS);
addEventListener("focus", pollRevision);
document.addEventListener("visibilitychange", pollRevision);
initializePage();
