// What happened to a pool or a node: rollouts, pauses, pins and holds.
import { h, ago, number, plural, utc } from "./dom.js";
import { commas, configLink, nodeLink, objectLink, poolLink } from "./links.js";
import { marks, paths } from "./paths.js";

const titles = {
  Pause: "Paused", ClusterPause: "Cluster paused", Pin: "Pinned to", Hold: "Held back", NodeHold: "Node held", Exempt: "Node exempted", Reboot: "Reboot", Move: "Node moved from", Promotion: "Promoted",
};
const pinMarks = { add: "brought back by the pin", modify: "taken back by the pin", remove: "left out by the pin" };
const outcomeTones = { Running: "working", Completed: "updated", Halted: "degraded", Superseded: "waiting" };
const costs = { none: "no disruption", restart: "restarts", drain: "drains", reboot: "drains and reboots" };

function span(start, end) {
  const seconds = Math.round((new Date(end) - new Date(start)) / 1000);
  return seconds < 120 ? `${seconds} s` : seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

const author = ({ by, revision }) => [by && [" by ", h("span.literal", null, by)], revision && [" at ", h("span.mono.literal", null, revision)]];

function rollout({ rollout: r, config, began, behind, has, end }, ofNode) {
  const changes = r.changes ?? [];
  return [
    h("p", null, r.from && [configLink(r.from), " → "], configLink(config), r.pinned && " (pinned)"),
    h("p", null, ofNode ? began ? `This node began its update at ${utc(began)}.` : behind ? "This node did not get it." : !end && (has ? "This node has it." : "This node does not have it.")
      : r.outcome === "Running" ? `${plural(r.nodes, "node")}, with ${costs[r.disruption]}.` : `${number(r.updated)} of ${plural(r.nodes, "node")} updated, with ${costs[r.disruption]}.`),
    !ofNode && r.behind && h("p", null, "Among those left behind: ", commas(r.behind.map(nodeLink)), "."),
    r.halt && !r.failures && h("p", null, `The pool halted: ${r.halt}`),
    h("ul", null,
      r.objects?.map((object) => h("li", null, `${object.kind} `, objectLink(object.kind, object.name), ` ${(r.pinned ? pinMarks : marks)[object.op]}`, object.through && h("span.literal", null, ` through ${object.through}`), author(object))),
      r.moreObjects && h("li", null, `and ${plural(r.moreObjects, "more object")}`),
      r.failures?.map((failure) => h("li.failure", null, h("b", null, failure.kind), " on ", nodeLink(failure.node),
        `${failure.rolledBack ? ", which was rolled back" : ""}: ${failure.message}`))),
    changes.length > 0 && h("details", { "data-key": "changes" }, h("summary", null, plural(changes.length + (r.moreChanges ?? 0), "change")),
      paths(changes, { withMarks: true, withOrigins: true }), r.moreChanges && h("p.muted", null, `and ${number(r.moreChanges)} more`)),
  ];
}

function entry(e, { pool, node }, now) {
  const outcome = e.rollout?.outcome;
  return h(`li.${outcomeTones[outcome] ?? "held"}`, { "data-key": `${e.pool} ${e.kind} ${e.start} ${e.node ?? e.config}` },
    h("time.muted", { datetime: e.start }, ago(e.start, now)),
    h("b", null, outcome ? "Rollout" : titles[e.kind] ?? e.kind), " ", outcome ? h("span.badge", null, outcome) : [e.config, e.node && !node && [" ", nodeLink(e.node)]],
    !pool && [" in pool ", poolLink(e.pool)], author(e),
    h("p.muted", null, utc(e.start), !e.end ? ", and not over" : e.end !== e.start && `, for ${span(e.start, e.end)}`),
    e.nodes && h("p", null, "Nodes: ", commas(e.nodes.map(nodeLink))), e.until && h("p", null, `It was to last until ${utc(e.until)}.`),
    e.reason && h("p", null, e.reason), e.rollout && rollout(e, node));
}

// historyList is for the pool or the node that subject names, or else for all pools.
export function historyList({ entries, more, problem }, subject, now, filter = "") {
  const words = filter.toLowerCase().split(/\s+/);
  const items = entries.map((e) => entry(e, subject, now)).filter((item) => words.every((word) => item.textContent.toLowerCase().includes(word)));
  return [
    problem && h("p.status.blocked", null, problem),
    items.length ? h("ol.timeline.history", null, items) : !problem && h("p", null, entries.length ? `Nothing has “${filter}”.` : "Nothing is recorded."),
    more && h("p.muted", null, `and ${number(more)} older, which nodetend history shows`),
  ];
}
