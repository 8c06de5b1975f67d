// The two charts. Their axes have no titles, since Bokeh would read "$$" in a user's title as TeX.

const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7B3294", "#000000"];
const MARKERS = ["circle", "square", "triangle", "diamond", "inverted_triangle", "hex", "plus", "star"];
const drawn = new Map();

function newFigure(options) {
  return Bokeh.Plotting.figure({ height: 400, sizing_mode: "stretch_width", tools: [], toolbar_location: null, ...options });
}

// One at a time for each element, or a slow earlier chart could replace a later one.
function show(element, figure) {
  const earlier = drawn.get(element) ?? Promise.resolve([]);
  drawn.set(element, earlier.then((views) => {
    for (const view of views) view.remove();
    // For a list, Bokeh returns every view that it adds, and not only the figure's.
    return figure ? Bokeh.Plotting.show([figure], element) : [];
  }));
}

function addTooltip(figure, renderers) {
  figure.add_tools(new Bokeh.HoverTool({ renderers, tooltips: "@tip" }));
}

function paretoFront(points) {
  const front = [];
  for (const point of points.toSorted((a, b) => a.x - b.x || a.y - b.y)) {
    if (!front.length || point.y < front.at(-1).y) front.push(point);
  }
  return front;
}

// The cost's axis is logarithmic, with a place of its own for zero.
function drawAgainstCost(element, points, front) {
  if (!points.length) return show(element, null);
  const powers = points.filter((point) => point.x > 0).map((point) => Math.log10(point.x));
  const [low, high] = powers.length ? [Math.floor(Math.min(...powers)), Math.ceil(Math.max(...powers))] : [0, 0];
  const place = (x) => (x > 0 ? Math.log10(x) - low + 0.6 : 0);
  const ticks = [0, ...Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step))];
  const margin = 0.1 * place(10 ** high); // room for a label beside the outermost points
  const end = place(10 ** high) + margin;
  const figure = newFigure({ x_range: [-margin, end] });
  figure.xaxis.ticker = new Bokeh.FixedTicker({ ticks: ticks.map(place) });
  figure.xaxis.major_label_overrides = new Map(ticks.map((tick) => [place(tick), tickLabel(tick)]));
  figure.xgrid.visible = false;
  figure.yaxis.axis_label = "Score";
  if (front.length) {
    const x = [...front.map((point) => place(point.x)), end];
    figure.step({ x, y: [...front, front.at(-1)].map((point) => point.y), mode: "after", line_color: "#777777" });
  }
  const column = (read) => points.map(read);
  const colour = (point) => (point.rival ? COLOURS[1] : COLOURS[0]);
  const source = new Bokeh.ColumnDataSource({
    data: {
      x: column((point) => place(point.x)),
      y: column((point) => point.y),
      label: column((point) => point.label),
      tip: column((point) => point.tip),
      line: column(colour),
      fill: column((point) => (point.ranked ? colour(point) : "#ffffff")),
      marker: column((point) => (point.rival ? "square" : "circle")),
      side: column((_, index) => (index % 2 ? -13 : 13)),
    },
  });
  const field = (name) => ({ field: name });
  const at = { x: field("x"), y: field("y"), source };
  addTooltip(figure, [figure.scatter({ ...at, size: 8, marker: field("marker"), line_color: field("line"), fill_color: field("fill") })]);
  figure.text({ ...at, text: field("label"), x_offset: field("side"), text_align: "center", text_baseline: "middle", text_font_size: "11px" });
  show(element, figure);
}

function tickLabel(value) {
  const power = value >= 1000 ? Math.floor(Math.log10(value) / 3 + 1e-9) : 0;
  return `${Number((value / 1000 ** power).toPrecision(1))} ${" kMGTPE"[power]}`.trim();
}

function drawAgainstBeta(element, partitions, lines) {
  const figure = newFigure({ x_range: partitions, height: 480 });
  const items = lines.map(({ name, y, tip }, index) => {
    const style = name === "retrain" ? COLOURS.length - 1 : index;
    const at = { x: { field: "x" }, y: { field: "y" }, source: new Bokeh.ColumnDataSource({ data: { x: partitions, y, tip } }) };
    const line = figure.line({ ...at, color: COLOURS[style] });
    const dots = figure.scatter({ ...at, color: COLOURS[style], marker: MARKERS[style], size: 9 });
    return new Bokeh.LegendItem({ label: { value: name }, renderers: [line, dots] });
  });
  addTooltip(figure, items.map((item) => item.renderers[1]));
  const ncols = lines.some(({ name }) => name.length > 18) ? 1 : 2; // two long names do not fit a phone's width
  figure.add_layout(new Bokeh.Legend({ items, ncols, spacing: 8, location: "top_left", border_line_color: null }), "below");
  show(element, figure);
}
