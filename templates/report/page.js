// The two views: every problem, and one problem, whose number is the address's fragment.

const problems = JSON.parse(document.getElementById("data").textContent);
const MOST_DOTS = 1500; // in one chart of trials
const byId = (id) => document.getElementById(id);
const fill = (id, ...children) => byId(id).replaceChildren(...children.flat());
const titleOf = (problem) => problem.name || problem.key;
const ratio = (value) => (value ? value.toFixed(2) + "×" : "–");
const time = (value) => (value ? brief(value) : "–");
const tile = (figure, label) => html("div", {}, html("b", {}, figure), label);
const ofFloor = (problem) => problem.floor_us / problem.time_us || null;
const percent = (share) => (share ? Math.round(100 * share) + "%" : "–");
const doubts = (problem) => [problem.status === "unverified" && "unverified", problem.disturbed && "GPU was shared"].filter(Boolean);
const gpus = distinct(problems.map((problem) => problem.gpu));
problems.forEach((problem, i) => (problem.link = "#" + (i + 1)));

// ---- Programs ----

function showPrograms() {
  const accounts = JSON.parse(byId("programs").textContent);
  const count = (name) => ({ heading: name, value: (row) => row[name], number: true, show: (row) => row[name].toLocaleString("en-US") });
  const total = (name) => ({ heading: `${name}, ms`, value: (row) => row[`${name}_us`], number: true, show: (row) => time(row[`${name}_us`] / 1000) });
  const reasons = (row) => Object.entries(row.not_served).map(([reason, calls]) => `${calls.toLocaleString("en-US")}: ${reason}`).join("; ");
  const columns = [{ heading: "operator", value: (row) => row.operator }, ...["calls", "served", "timed"].map(count),
    ...["before", "after", "saved"].map(total), { heading: "not served", value: reasons }];
  byId("accounts").hidden = accounts.length === 0;
  for (const account of accounts) {
    byId("accounts").append(html("h3", {}, `${account.name} on ${account.gpu}`), html("div", { class: "wide" }, sortableTable(columns, account.operators)));
  }
}

// ---- Every problem ----

// From a half to eight, in ratio.
function bar(speedup) {
  const end = 25 + 25 * Math.min(Math.max(Math.log2(speedup || 1), -1), 3);
  const style = `left: ${Math.min(end, 25)}%; width: ${Math.abs(end - 25)}%; background: var(${speedup < 1 ? "--loss" : "--win"})`;
  return html("span", { class: "bar" }, html("i", { style }));
}

function showGroups() {
  const compared = problems.filter((problem) => problem.speedup);
  const nameOf = (problem) => [gpus.length > 1 && problem.gpu, problem.op, problem.group || "ungrouped"].filter(Boolean).join(" ");
  fill("groups", distinct(compared.map(nameOf)).map((name) => {
    const logs = compared.filter((problem) => nameOf(problem) === name).map((problem) => Math.log(problem.speedup));
    return tile(ratio(Math.exp(logs.reduce((a, b) => a + b) / logs.length)), `${name} (${logs.length})`);
  }));
}

function showTable() {
  const figure = (heading, value, show) => ({ heading, value, number: true, show: (row) => show(value(row)) });
  const table = sortableTable([
    { heading: "problem", value: titleOf, show: (row) => html("a", { href: row.link, title: row.key }, titleOf(row)) },
    ...(gpus.length > 1 ? [{ heading: "GPU", value: (row) => row.gpu }] : []),
    { heading: "group", value: (row) => row.group },
    { heading: "family", value: (row) => [row.config?.family ?? "no winner", ...doubts(row)].join(", ") },
    figure("trials", (row) => row.trials, (count) => count.toLocaleString("en-US")),
    figure("time, µs", (row) => row.time_us, time),
    figure("vendor, µs", (row) => row.vendor?.time_us, time),
    figure("of the floor", ofFloor, percent),
    figure("speed-up", (row) => row.speedup, ratio),
    { heading: "", value: (row) => row.speedup, show: (row) => bar(row.speedup) },
  ], problems);
  fill("problems", table);
  byId("filter").oninput = ({ target }) => {
    for (const line of table.tBodies[0].rows) line.hidden = !line.textContent.toLowerCase().includes(target.value.toLowerCase());
  };
}

function roofline(gpu) {
  const shown = problems.filter((problem) => problem.gpu === gpu && problem.flops > 0 && problem.bytes > 0);
  if (shown.length === 0) return [];
  const intensity = (problem) => problem.flops / problem.bytes, tflops = (problem) => problem.flops / problem.time_us / 1e6;
  const bandwidth = most(shown.map((problem) => problem.peak_bytes)) / 1e12;
  const peaks = distinct(shown.map((problem) => problem.peak_flops / 1e12)).filter(Boolean);
  const across = [...shown.map(intensity), ...peaks.map((peak) => peak / bandwidth)], up = [...shown.map(tflops), ...peaks];
  const first = least(across) / 2, last = most(across) * 4, lowest = Math.min(least(up) / 2, first * bandwidth);
  const plot = chart(1050, 420, logScale(first, last), logScale(lowest, most(up) * 2),
    { heading: `TFLOP/s on ${gpu}, with ${brief(1000 * bandwidth)} GB/s`, xLabel: "operations for each byte" });
  for (const peak of peaks) plot.line([[first, first * bandwidth], [peak / bandwidth, peak], [last, peak]], "line", brief(peak));
  const ops = distinct(shown.map((problem) => problem.op));
  for (const each of shown) {
    plot.dot(intensity(each), tflops(each), 5, colour(ops.indexOf(each.op)), `${titleOf(each)}: ${brief(tflops(each))} TFLOP/s`, each.link);
  }
  return [plot.node, legend(ops)];
}

// ---- One problem ----

async function unpack(problem) {
  const bytes = Uint8Array.from(atob(problem.details), (letter) => letter.charCodeAt(0));
  const details = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
  details.trials = details.trials.map(([config, outcome, time, detail, energy], i) =>
    ({ number: i + 1, config, outcome, time, detail, energy, values: new Map(config.split(",").map((pair) => pair.split("="))) }));
  return details;
}

function tabs(id, names, show) {
  const buttons = names.map((name) => html("button", { onclick: () => choose(name) }, name));
  function choose(chosen) {
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", names[i] === chosen));
    show(chosen);
  }
  fill(id, buttons);
  if (names.length > 0) choose(names[0]);
}

const familyOf = (trial) => trial.values.get("family");
const tip = (trial) => `${brief(trial.time)} µs: ${trial.config}`;

// A few very slow trials would squeeze the rest together.
function timeScale(trials, also) {
  const times = trials.map((trial) => trial.time).sort((a, b) => a - b);
  return logScale(Math.min(times[0], also ?? Infinity) / 1.1, Math.max(times[Math.floor(0.95 * times.length)], also ?? 0) * 1.1);
}

// An even sample, and every trial that was the best so far.
function thinned(trials) {
  const every = Math.ceil(trials.length / MOST_DOTS);
  return trials.filter((trial, i) => i % every === 0 || trial.leads);
}

function progress(problem, timed, families) {
  const count = problem.trials, vendor = problem.vendor?.time_us, steps = [];
  const plot = chart(1050, 300, linearScale(0, Math.max(count, 4) * 1.01), timeScale(timed, vendor), { heading: "µs", xLabel: "trial" });
  let best = Infinity;
  for (const trial of timed) {
    trial.leads = trial.time < best;
    if (trial.leads) steps.push([trial.number, best < Infinity ? best : trial.time], [trial.number, (best = trial.time)]);
  }
  for (const trial of thinned(timed)) plot.dot(trial.number, trial.time, 3, colour(families.indexOf(familyOf(trial))), tip(trial));
  plot.line([...steps, [count, best]], "line");
  if (vendor) plot.line([[count, vendor], [0, vendor]], "guide", "vendor");
  return [plot.node, legend(families)];
}

function energies(trials, families) {
  const millijoules = trials.map((trial) => 1000 * trial.energy);
  const plot = chart(1050, 360, timeScale(trials), logScale(least(millijoules) / 1.1, most(millijoules) * 1.1), { heading: "mJ a call", xLabel: "µs" });
  for (const trial of thinned(trials)) {
    plot.dot(trial.time, 1000 * trial.energy, 3, colour(families.indexOf(familyOf(trial))), `${brief(1000 * trial.energy)} mJ, ${tip(trial)}`);
  }
  return [plot.node, legend(families)];
}

function parameters(trials, paint) {
  const scale = timeScale(trials), best = trials.reduce((a, b) => (b.time < a.time ? b : a));
  return [...best.values.keys()].flatMap((name) => {
    const values = distinct(trials.map((trial) => trial.values.get(name) ?? "")).sort((a, b) => a - b || a.localeCompare(b));
    if (values.length < 2) return [];
    const plot = chart(260, 170, listScale(values, 30), scale, { heading: `${name} (best ${best.values.get(name)})` });
    const place = (trial) => values.indexOf(trial.values.get(name) ?? "");
    for (const trial of thinned(trials)) plot.dot(place(trial) + (((trial.number * 0.618) % 1) - 0.5) / 2, trial.time, 2, paint, tip(trial));
    plot.dot(place(best), best.time, 4, "var(--ink)", tip(best));
    return [plot.node];
  });
}

// Details that differ only in their numbers are one cause.
function failures(trials) {
  const causes = new Map();
  for (const trial of trials.filter((each) => each.outcome !== "ok")) {
    const cause = trial.outcome + trial.detail.replace(/family=.*|[\d.]+/g, "");
    causes.set(cause, { ...(causes.get(cause) ?? trial), count: (causes.get(cause)?.count ?? 0) + 1 });
  }
  return causes.size === 0 ? "None." : sortableTable([
    { heading: "trials", value: (row) => row.count, number: true },
    { heading: "outcome", value: (row) => row.outcome },
    { heading: "for example", value: (row) => row.detail.replaceAll(",", ", ").replaceAll(",  ", ", ") },
  ], [...causes.values()].sort((a, b) => b.count - a.count));
}

function showProblem(problem, details) {
  const timed = details.trials.filter((trial) => trial.time > 0);
  const families = distinct([...timed].sort((a, b) => a.time - b.time).map(familyOf));
  fill("title", titleOf(problem));
  fill("key", [`${problem.key} on ${problem.gpu}`, `${problem.cache} cache`, `${problem.timing} timing`, ...doubts(problem)].join("; "));
  fill("figures", [
    problem.time_us && tile(time(problem.time_us) + " µs", "the winner"),
    problem.energy_j && tile(brief(1000 * problem.energy_j) + " mJ", "a call"),
    problem.vendor && tile(time(problem.vendor.time_us) + " µs", problem.vendor.name),
    problem.speedup && tile(ratio(problem.speedup), "speed-up"),
    ofFloor(problem) && tile(percent(ofFloor(problem)), "of the floor's speed"),
    problem.rel_error != null && tile(problem.rel_error.toExponential(1), "relative error"),
  ].filter(Boolean));
  fill("config", Object.entries(problem.config ?? {}).map((pair) => pair.join("=")).join(", ") || "No candidate has won.");
  fill("progress", timed.length > 0 ? progress(problem, timed, families) : "No trial was timed.");
  const metered = timed.filter((trial) => trial.energy > 0);
  byId("metered").hidden = metered.length === 0;
  fill("energies", metered.length > 0 ? energies(metered, families) : []);
  fill("parameters");
  tabs("families", families, (family) =>
    fill("parameters", parameters(timed.filter((trial) => familyOf(trial) === family), colour(families.indexOf(family)))));
  fill("failures", failures(details.trials));
  byId("listing").hidden = !details.CUDA;
  tabs("languages", ["CUDA", "PTX", "SASS"], (language) => fill("code", details[language] ?? ""));
}

async function route() {
  const link = location.hash, problem = problems.find((each) => each.link === link);
  const details = problem && (await unpack(problem));
  if (location.hash !== link) return;
  if (problem) showProblem(problem, details);
  byId("overview").hidden = Boolean(problem);
  byId("problem").hidden = !problem;
  if (problem) scrollTo(0, 0);
}

const allTrials = problems.reduce((sum, problem) => sum + problem.trials, 0);
fill("totals", `${problems.length} problems and ${allTrials.toLocaleString("en-US")} trials on ${gpus.join(", ")}`);
showPrograms();
showGroups();
showTable();
fill("rooflines", gpus.flatMap(roofline));
addEventListener("hashchange", route);
route();
