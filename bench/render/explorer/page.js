// The address holds the whole state, and every change draws the page from it. Text enters only as text nodes.

const PARTIES = { target: "the leaver", retained: "the other clients", public: "public data" };
const DEFAULTS = { target: "1", retained: "1", public: "1", secure: "0", cost: "budget_used", metric: "score" };
const COSTS = ["budget_used", "flops_total", "storage_bytes", "comm_total"];
const BESIDE_SCORE = ["test_acc", "bsr", "answer_prob", "test_loss", "forget_loss", "budget_used", "preparation_share", "storage_bytes"];
const VERDICTS = { yes: "beats", no: "is worse than", tie: "cannot be told from", "too few seeds": "has too few seeds for a test against" };

const byId = (id) => document.getElementById(id);
const form = byId("question");
const packed = new Blob([Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0))]);
const board = await new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).json();

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value != null) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// A cell is its mean, that as text, and half its interval as text. JSON has no ∞, which stands as null.
const mean = (row, column) => (row?.cells[column] ? (row.cells[column][0] ?? Infinity) : NaN);
const written = (row, column) => (row?.cells[column] ?? [null, "–"]).slice(1).filter(Boolean).join(" ± ");
const has = (rows, column) => rows.some((row) => Object.hasOwn(row.cells, column));

function readState() {
  const state = { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
  const experiment = board.experiments.find((each) => each.id === state.experiment) ?? board.experiments[0];
  const view = experiment.views.find((each) => each.id === state.view) ?? experiment.views[0];
  // An address from another board must not pass for a view of this one.
  const strange = (state.experiment ?? experiment.id) !== experiment.id || (state.view ?? view.id) !== view.id;
  for (const limit of ["budget", "storage"]) if (!(state[limit]?.trim() && state[limit] >= 0)) state[limit] = "";
  return { state: { ...state, experiment: experiment.id, view: view.id }, experiment, view, strange };
}

function change(changes) {
  const state = Object.entries({ ...readState().state, ...changes });
  history.pushState(null, "", `#${new URLSearchParams(state.filter(([key, value]) => value && value !== DEFAULTS[key]))}`);
  draw();
}

function whyLeftOut(row, state) {
  if (!Object.keys(row.cells).length) return `it gave no model (${row.notes.join(", ")})`;
  const lacking = row.parties.filter((party) => state[party] === "0");
  if (lacking.length) return `it needs ${lacking.map((party) => PARTIES[party]).join(" and ")}`;
  if (state.secure === "1" && !row.secure) return `it ${row.secure === null ? "is not known to" : "does not"} work under secure aggregation`;
  const exceeds = (column, limit, unit) => limit !== "" && !(mean(row, column) <= limit * unit * (1 + 1e-9));
  if (exceeds("budget_used", state.budget, 0.01)) return `its cost is ${written(row, "budget_used")}% of retraining's`;
  if (exceeds("storage_bytes", state.storage, 1e6)) return `it stores ${written(row, "storage_bytes")}`;
  return null;
}

// Rows without a value come last, in either direction.
function sorted(rows, value, direction = 1) {
  return rows.toSorted((a, b) => {
    const [first, second] = [value(a), value(b)];
    return Number.isNaN(first) - Number.isNaN(second) || direction * ((first > second) - (first < second));
  });
}

function bestFirst(rows) {
  return sorted(sorted(rows, (row) => mean(row, "score")), (row) => (row.ranked ? 0 : 1));
}

function answer(view, usable) {
  if (!view.valid) return "This setting is no valid test, so no method is ranked.";
  const [best, method] = [usable.find((row) => row.ranked), usable.find((row) => row.ranked && row.kind === "method")];
  if (!best) return "No ranked method fits your case.";
  const scored = (row) => `${row.name}, with ${written(row, "score")}`;
  const sentences = [`Of the ranked rows that fit your case, the least score is that of ${scored(best)}.`];
  if (mean(best, "score") > 0.5) sentences.push("That is nearer to doing nothing than to retraining.");
  if (method && method !== best) sentences.push(`The first method that is no rival is ${scored(method)}.`);
  const rival = view.rows.find((row) => row.name === method?.rival);
  if (rival) {
    const aside = usable.includes(rival) ? "" : ", which does not fit your case";
    sentences.push(`${method.name} ${VERDICTS[method.verdict]} its rival ${scored(rival)}${aside}.`);
  }
  return sentences.join(" ");
}

function tableColumns(view) {
  const number = (id) => ({
    id,
    title: board.columns[id].title,
    kind: "number",
    value: (row) => mean(row, id),
    direction: board.columns[id].better === "higher" ? -1 : 1,
    cell: (row) => {
      const [, text, spread] = row.cells[id] ?? [null, "–"];
      return [text, spread ? element("small", {}, ` ± ${spread}`) : ""];
    },
  });
  const words = (id, title, text, kind = "words") => ({ id, title, kind, cell: (row) => [text(row)] });
  const rivalOf = (row) => view.rows.find((other) => other.name === row.rival);
  const ranking = view.valid ? [
    { ...words("place", "Place", (row) => (row.kind === "rival" ? "rival" : (row.place ?? "–")), "number"), value: (row) => parseInt(row.place) },
    number("score"),
    words("rival-score", "Rival's score", (row) => written(rivalOf(row), "score"), "number"),
    words("rival", "Against its rival", (row) => (row.rival ? `${VERDICTS[row.verdict] ?? "is not tested against"} ${row.rival}` : "–")),
  ] : [];
  return [
    { id: "name", title: "Method", value: (row) => row.name },
    ...ranking,
    ...BESIDE_SCORE.filter((id) => has(view.rows, id)).map(number),
    words("needs", "Needs", (row) => row.needs),
    words("notes", "Notes", (row) => row.notes.join(", ")),
  ];
}

function drawTable(state, view, usable) {
  const columns = tableColumns(view);
  const sorting = columns.find((column) => column.value && column.id === state.sort);
  const direction = state.order === "down" ? -1 : 1;
  const button = (id, text, changes, attributes) => {
    const made = element("button", { type: "button", id, ...attributes }, text);
    made.onclick = () => {
      change(changes);
      byId(changes.method ? "method" : id).focus();
    };
    return made;
  };
  const heading = (column) => {
    const next = column === sorting ? -direction : (column.direction ?? 1);
    const changes = { sort: column.id, order: next < 0 ? "down" : "" };
    const order = column === sorting ? (direction < 0 ? "descending" : "ascending") : null;
    const content = column.value ? button(`sort-${column.id}`, column.title, changes) : column.title;
    return element("th", { scope: "col", class: column.kind, "aria-sort": order }, content);
  };
  const line = (row) => {
    const open = row.name === state.method;
    const name = button(`row-${view.rows.indexOf(row)}`, row.name, { method: open ? "" : row.name }, { "aria-expanded": open });
    const cells = columns.slice(1).map((column) => element("td", { class: column.kind, "data-column": column.id }, ...column.cell(row)));
    return element("tr", { class: row.kind }, element("th", { scope: "row" }, name), ...cells);
  };
  byId("results").tHead.replaceChildren(element("tr", {}, ...columns.map(heading)));
  byId("usable").replaceChildren(...(sorting ? sorted(usable, sorting.value, direction) : usable).map(line));
  const divider = element("tr", {}, element("th", { scope: "rowgroup" }, "Controls"), element("td", { colspan: columns.length - 1 }));
  byId("controls").replaceChildren(divider, ...view.rows.filter((row) => row.kind === "control").map(line));
}

function drawMethod(row, experiment, view) {
  byId("method").hidden = !row;
  if (!row) return;
  const list = (pairs) => element("dl", {}, ...pairs.filter(([, text]) => text).flatMap(([term, text]) => [element("dt", {}, term), element("dd", {}, text)]));
  const part = (title, ...content) => [element("h3", {}, title), ...content];
  const runs = experiment.partitions
    .filter(([key]) => view.settings.includes(key) && Object.hasOwn(board.runs[key], row.name))
    .map(([key, partition]) => ({ partition, ...board.runs[key][row.name] }));
  const chosen = ({ selection }) => ({ default: "defaults", manual: "set by hand" })[selection] ?? `tuned by ${selection}`;
  byId("method").replaceChildren(
    element("h2", {}, row.name),
    list([...Object.entries(row.facts), ["Needs", row.needs], ["Notes", row.notes.join(", ")]]),
    ...part("Share of the leaver's trace that each probe still finds", row.shares.length ? list(row.shares) : "No probe works here."),
    element("p", { class: "quiet" }, "In each setting the residue is the largest share that counts, so in a mean over settings it can exceed every share here. The mark and the canaries' signs count only where they guard what no other probe does."),
    ...part("Measures", list(Object.keys(row.cells).map((column) => [board.columns[column].title, written(row, column)]))),
    ...part("Parameters", list(runs.map((run) => [run.partition, run.params ? `${run.params} (${chosen(run)})` : "none"]))),
    ...part("To run it again", element("pre", {}, runs.map((run) => run.command).join("\n"))),
    element("p", { class: "quiet" }, "Run that in the folder where this board was made, with --plugin for any plugin of your own. Another CPU, or a later version of the method, gives other numbers."),
  );
}

// Returns the value that is chosen.
function fill(name, options, value) {
  const select = form.elements[name];
  select.replaceChildren(...options.map(([id, title]) => element("option", { value: id }, title)));
  select.value = options.some(([id]) => id === value) ? value : options[0]?.[0];
  return select.value;
}

const titled = (columns, rows) => columns.filter((id) => has(rows, id)).map((id) => [id, board.columns[id].title]);

function drawCost(state, view, usable) {
  const cost = fill("cost", titled(COSTS, view.rows), state.cost);
  const rows = usable.filter((row) => Number.isFinite(mean(row, "score") + mean(row, cost)));
  const points = rows.map((row, index) => ({
    name: row.name,
    label: String(index + 1),
    x: mean(row, cost) * board.columns[cost].scale,
    y: mean(row, "score"),
    tip: `${row.name}: score ${written(row, "score")}, cost ${written(row, cost)}`,
    ranked: row.ranked,
    rival: row.kind === "rival",
  }));
  const front = paretoFront(points.filter((point) => point.ranked));
  byId("against-cost").hidden = !points.length;
  drawAgainstCost(byId("cost-chart"), points, front);
  byId("front").textContent = `The line is the Pareto front, where no ranked row is both cheaper and better: ${front.map((point) => point.name).join(", ") || "none"}.`;
  byId("cost-legend").textContent = `${points.map((point) => `${point.label}\u00a0${point.name}`).join(", ")}. The cost's axis is logarithmic, with a place of its own for zero. A square is a rival, and a hollow point is not ranked or ranks last.`;
}

function drawBeta(state, experiment, usable) {
  const views = experiment.partitions.map(([key]) => experiment.views.find((view) => view.settings.join() === key));
  const metric = fill("metric", titled(Object.keys(board.columns), views.flatMap((view) => view.rows)), state.metric);
  byId("against-beta").hidden = views.length < 2 || !metric;
  if (byId("against-beta").hidden) return;
  const names = new Set([...usable.slice(0, 6).map((row) => row.name), state.method, "retrain"]);
  const lines = [...names].map((name) => {
    const rows = views.map((view) => view.rows.find((row) => row.name === name));
    return { name, y: rows.map((row) => mean(row, metric) * board.columns[metric].scale), tip: rows.map((row) => `${name}: ${written(row, metric)}`) };
  });
  drawAgainstBeta(byId("beta-chart"), views.map((view) => view.id), lines.filter((line) => line.y.some(Number.isFinite)));
}

function draw() {
  const { state, experiment, view, strange } = readState();
  fill("experiment", board.experiments.map((each) => [each.id, [each.track, each.title].filter(Boolean).join(": ")]), state.experiment);
  fill("view", experiment.views.map((each) => [each.id, each.settings.length > 1 ? `The mean over ${each.id}` : each.id]), state.view);
  for (const input of form.querySelectorAll("input")) {
    if (input.type === "checkbox") input.checked = state[input.name] === "1";
    else if (input.value !== state[input.name] && input.validity.valid) input.value = state[input.name];
  }
  const candidates = view.rows.filter((row) => row.kind !== "control");
  const usable = bestFirst(candidates.filter((row) => !whyLeftOut(row, state)));
  const leftOut = candidates.filter((row) => !usable.includes(row)).map((row) => `${row.name}: ${whyLeftOut(row, state)}.`);
  const reason = (name) => view.settings.map((key) => board.runs[key][name]?.message).find(Boolean) ?? "it does not apply here";
  leftOut.push(...view.unsupported.map((name) => `${name}: ${reason(name)}.`));
  byId("answer").textContent = (strange ? "This board lacks the view in the address, so it shows another. " : "") + answer(view, usable);
  byId("scope").textContent = [experiment.description && `${experiment.description}.`, ...view.notes].join(" ");
  byId("left-out-count").textContent = `Left out: ${leftOut.length}`;
  byId("left-out").replaceChildren(...leftOut.map((text) => element("li", {}, text)));
  byId("origin").textContent = board.origin;
  drawTable(state, view, usable);
  drawMethod(view.rows.find((row) => row.name === state.method), experiment, view);
  drawCost(state, view, usable);
  drawBeta(state, experiment, usable);
}

document.addEventListener("input", ({ target }) => {
  const value = target.type === "checkbox" ? String(Number(target.checked)) : target.value;
  change({ [target.name]: value, ...(target.name === "experiment" && { view: "" }) });
});
form.onsubmit = (event) => event.preventDefault();
addEventListener("hashchange", draw);
draw();
