// Builds the page from the data. There, every string is a position in `strings`, a tree is as buildTree takes it,
// and a section is a text followed by the frames of its stack.
//   profiles    {path, command, unit, peak: {total, number, time, tree}, snapshots}; a sum's peak has no number
//   a snapshot  [number, time, heap, extra, stacks, tree]
//   difference  a tree
//   calls       {command, isDifference, events: [name, tree], functions: [name, then self and inclusive by event]}
//   sites       [section, most bytes, at the peak, at exit, allocations, temporaries]
//   retained    [section, path, bytes, objects]; the text of the section is the type
//   errors      {kind, count, processes, leaked, sections}, of `checked` processes
const data = JSON.parse(document.getElementById("data").textContent);
const text = (position) => data.strings[position];
const main = document.querySelector("main");

// Children that are strings stay text.
function make(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
}

function scaled(value, step, units) {
    let power = 0;
    for (; Math.abs(value) >= step && power + 1 < units.length; power++) value /= step;
    return `${Number(value.toPrecision(4))} ${units[power]}`;
}

const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const count = (value) => value.toLocaleString("en");

function time(value, unit) {
    if (unit === "B") return bytes(value);
    return scaled(value, 1000, unit === "ms" ? ["ms", "s"] : ["i", "ki", "Mi", "Gi", "Ti"]);
}

function addSection(parent, id, title, note, controls, ...content) {
    const bar = make("div", { className: "bar" }, make("h2", {}, title), make("span", { className: "note" }, note));
    bar.append(...controls);
    parent.append(make("section", { id }, bar, ...content));
}

function searchBox(changed) {
    const box = make("input", { type: "search", placeholder: "Search", ariaLabel: "Search" });
    box.oninput = () => changed(box.value);
    return box;
}

// A row is {figures, summary, details}. Columns are [heading, format], and the summary comes last.
function addTable(parent, id, title, columns, subject, rows) {
    const body = make("tbody"), status = make("span"), more = make("button", {}, "Show more");
    let wanted = "", limit = 100;
    const draw = () => {
        const found = rows.filter((row) => `${row.summary}\n${row.details}`.toLowerCase().includes(wanted));
        body.replaceChildren(...found.slice(0, limit).map(({ figures, summary, details }) => {
            const last = details ? make("details", {}, make("summary", {}, summary), make("pre", {}, details)) : summary;
            const cells = columns.map(([, format], i) => make("td", { title: count(figures[i]) }, format(figures[i])));
            return make("tr", {}, ...cells, make("td", {}, last));
        }));
        status.textContent = `${count(found.length)} of ${count(rows.length)}`;
        more.hidden = found.length <= limit;
    };
    const headings = columns.map(([heading], i) => make("th", { onclick() {
        headings.forEach((other) => (other.ariaSort = other === this ? "descending" : null));
        rows.sort((a, b) => b.figures[i] - a.figures[i]);
        draw();
    } }, heading));
    more.onclick = () => { limit *= 4; draw(); };
    const search = searchBox((value) => { wanted = value.toLowerCase(); draw(); });
    const head = make("thead", {}, make("tr", {}, ...headings, make("th", {}, subject)));
    addSection(parent, id, title, status, [search], make("table", {}, head, body), more);
    draw();
}

function addFlameGraph(parent, id, title, controls, format, isDifference, note = "Callers are below. Click to zoom.") {
    const graph = new FlameGraph(make("div"), format, isDifference);
    addSection(parent, id, title, note, [...controls, searchBox((value) => graph.highlight(value))], graph.element);
    return graph;
}

// --- Heap profiles. ---

function drawChart(element, profile, choose) {
    const unit = text(profile.unit) === "B" || text(profile.unit) === "ms" ? text(profile.unit) : "i";
    const timeText = (value) => time(value, unit);
    return new Dygraph(element, profile.snapshots.map(([, at, heap, extra, stacks]) => [at, stacks, extra, heap]), {
        labels: ["time", "stacks", "extra", "heap"],
        colors: ["#3f9d63", "#e0a030", "#3874c8"],
        stackedGraph: true,
        stepPlot: true,
        fillAlpha: 0.3,
        includeZero: true,
        gridLineColor: "#e8ebf0",
        axes: {
            x: { valueFormatter: timeText, axisLabelFormatter: timeText, pixelsPerLabel: 110 },
            y: { valueFormatter: bytes, axisLabelFormatter: bytes, axisLabelWidth: 70, labelsKMG2: true },
        },
        clickCallback: (_, at) => choose(at),
        underlayCallback(canvas, area, chart) {
            canvas.fillStyle = "#d1432f";
            if (element.dataset.time) canvas.fillRect(chart.toDomXCoord(+element.dataset.time) - 1, area.y, 2, area.h);
        },
    });
}

// A Massif file alone tells only what each allocating line held in the snapshots with a tree.
function sitesInSnapshots(moments) {
    const rows = new Map();
    moments.forEach(({ tree }, position) => {
        const held = new Map();
        for (let at = 0; at < tree.length; at += 3)
            if (tree[at + 2] === 1) held.set(tree[at], (held.get(tree[at]) ?? 0) + tree[at + 1]);
        for (const [label, amount] of held) {
            if (!rows.has(label)) rows.set(label, { figures: [0, 0], summary: text(label), details: "" });
            const { figures } = rows.get(label);
            figures[0] = Math.max(figures[0], amount);
            if (position === 0) figures[1] = amount;
        }
    });
    return [...rows.values()].sort((a, b) => b.figures[0] - a.figures[0]);
}

function showProfile(parent, profile) {
    document.getElementById("command").textContent = text(profile.command);
    document.title = `vigil: ${text(profile.command)}`;
    const { peak } = profile, unit = text(profile.unit);
    const peakName = peak.number === undefined ? "Sum of the peaks" : "Peak";
    const moments = profile.snapshots
        .map(([number, at, heap, extra, stacks, tree]) => ({ name: `Snapshot ${number}`, time: at, total: heap + extra + stacks, tree }))
        .filter((moment) => moment.tree);
    if (peak.tree) moments.unshift({ ...peak, name: peakName });
    const when = (moment) => (moment.time === undefined ? "" : ` at ${time(moment.time, unit)}`);
    const menu = make("select", { ariaLabel: "Snapshot" },
        ...moments.map((moment) => make("option", {}, `${moment.name}: ${bytes(moment.total)}${when(moment)}`)));
    const area = make("div", { className: "chart" });
    parent.replaceChildren();
    addSection(parent, "timeline", `${peakName}: ${bytes(peak.total)}`,
        "Click the chart for the nearest tree. Drag to zoom, and double-click to reset.", [], area);
    const chart = drawChart(area, profile, (at) => {
        const distances = moments.map((moment) => Math.abs((moment.time ?? at) - at));
        menu.selectedIndex = distances.indexOf(Math.min(...distances));
        menu.onchange?.();
    });
    if (!moments.length) return;
    const graph = addFlameGraph(parent, "flame", "Who allocated it", [menu], bytes);
    menu.onchange = () => {
        const moment = moments[menu.selectedIndex];
        graph.show(buildTree(moment.tree, data.strings));
        area.dataset.time = moment.time ?? "";
        chart.updateOptions({});
    };
    menu.onchange();
    if (!data.sites.length)
        addTable(parent, "sites", "Sites", [["Most seen", bytes], ["At the peak", bytes]], "Allocated at", sitesInSnapshots(moments));
}

function addProfiles() {
    const holder = main.appendChild(make("div")), menu = document.getElementById("profile");
    for (const profile of data.profiles) menu.append(make("option", {}, text(profile.path)));
    menu.hidden = data.profiles.length < 2;
    menu.onchange = () => showProfile(holder, data.profiles[menu.selectedIndex]);
    menu.onchange();
}

// --- Call profiles. ---

function addCalls({ command, isDifference, events, functions }) {
    document.getElementById("command").textContent = text(command);
    const menu = make("select", { ariaLabel: "Event" }, ...events.map(([name]) => make("option", {}, text(name))));
    const format = (value) => (isDifference && value > 0 ? "+" : "") + count(value);
    const graph = addFlameGraph(main, "calls", isDifference ? "Change in cost" : "Calls", [menu], format, isDifference,
        "Callees are below, each with its caller's share of their cost. Click to zoom.");
    const holder = main.appendChild(make("div"));
    menu.onchange = () => {
        const event = menu.selectedIndex;
        graph.show(buildTree(events[event][1], data.strings));
        const rows = functions.map(([name, ...costs]) => ({ figures: costs.slice(2 * event, 2 * event + 2), summary: text(name), details: "" }));
        holder.replaceChildren();
        if (rows.length)
            addTable(holder, "functions", "Functions", [["Self", count], ["Inclusive", count]], "Function", rows.sort((a, b) => b.figures[0] - a.figures[0]));
    };
    menu.onchange();
}

// --- Tables. ---

const frames = (section) => section.slice(1).map(text);
const sectionText = (section) => [text(section[0]), ...frames(section)].join("\n   ");

function addSites() {
    const columns = [["Most held", bytes], ["At the peak", bytes], ["At exit", bytes], ["Allocations", count], ["Temporaries", count]];
    addTable(main, "sites", "Sites", columns, "Allocated at", data.sites.map(([stack, ...figures]) => (
        { figures, summary: frames(stack).slice(0, 3).join(" < "), details: frames(stack).join("\n") })));
}

function addRetained() {
    const rows = data.retained.map(([stack, path, ...figures]) => (
        { figures, summary: `${text(stack[0])}, by ${text(path)}`, details: frames(stack).join("\n") }));
    addTable(main, "retained", "Retained at exit", [["Size", bytes], ["Objects", count]], "Type and path", rows);
}

function addErrors() {
    const columns = [["Times", count], ["Processes", count], ["Leaked", (value) => (value ? bytes(value) : "")]];
    addTable(main, "errors", data.errors.length ? "Errors" : "No errors", columns, "What", data.errors.map((error) => ({
        figures: [error.count, error.processes, error.leaked],
        summary: `${text(error.kind)}: ${error.sections.length ? text(error.sections[0][0]) : ""}`,
        details: error.sections.map(sectionText).join("\n"),
    })));
}

if (data.difference) {
    const title = `From ${data.profiles.map((profile) => text(profile.path)).join(" to ")}`;
    addFlameGraph(main, "difference", title, [], (value) => (value > 0 ? "+" : "") + bytes(value), true)
        .show(buildTree(data.difference, data.strings));
}
if (data.profiles.length) addProfiles();
if (data.retained.length) addRetained();
if (data.calls) addCalls(data.calls);
if (data.sites.length) addSites();
if (data.checked) addErrors();
