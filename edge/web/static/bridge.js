"use strict";

const KN_PER_MS = 3600 / 1852;
const ACTIVITIES = { berth: "At berth", idle: "Idling", transit: "In transit", assist: "Assisting" };
const formats = [0, 1].map((digits) => new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }));
const figure = (value, decimals = 0) => (value == null ? DASH : formats[decimals].format(value).replace(/^-([0.]+)$/, "$1"));
const put = (id, text) => {
  if (byId(id).textContent !== text) byId(id).textContent = text;
};

// With no answer the names stay and the figures go.
function putRow(id, values) {
  const row = byId(id);
  if (!values) return row.querySelectorAll("b").forEach((cell) => (cell.textContent = DASH));
  const cells = Object.entries(values).map(([name, value]) =>
    element("div", "", element("b", "", figure(value)), element("span", "", name)));
  row.replaceChildren(...cells);
  const longest = Math.max(3, ...cells.map((cell) => cell.firstChild.textContent.length));
  row.style.setProperty("--characters", cells.length * longest);
}

function putTotal(id, litres) {
  put(id, figure(litres?.total));
  const parts = ["estimated", "reported", "recovered"].filter((kind) => litres?.[kind] >= 0.5);
  const notes = parts.map((kind) => `${figure(litres[kind])} L ${kind}`);
  if (litres?.missing_s >= 30) notes.unshift(`${figure(litres.missing_s / 60)} engine-min missing`);
  put(`${id}-note`, notes.join(", "));
}

function showNow(answer) {
  const now = answer ?? { health: { level: "bad", text: NO_CONTACT } };
  chooseColours(now.is_night);
  if (answer) put("vessel", (document.title = now.vessel));
  put("clock", now.local_time ?? DASH);
  put("activity", ACTIVITIES[now.activity] ?? "");
  put("health", now.health.text);
  byId("health").className = now.health.level;

  put("burn", figure(now.fuel_l_h));
  put("burn-note", now.fuel_l_nm == null ? "" : `${figure(now.fuel_l_nm, 1)} L per mile`);
  putRow("engines", now.engines_l_h);

  const propulsion = now.propulsion_l_h ?? now.estimated_propulsion_l_h;
  put("propulsion-label", now.estimated_propulsion_l_h == null ? "Propulsion" : "Estimated");
  byId("propulsion-label").className = now.estimated_propulsion_l_h == null ? "" : "warn";
  const fullScale = Math.max(propulsion ?? 0, now.expected_l_h ?? 0, 10) * 1.15;
  for (const [id, value] of [["propulsion", propulsion], ["expected", now.expected_l_h]]) {
    put(id, figure(value));
    byId(`${id}-bar`).style.setProperty("--fill", `${(100 * Math.max(value ?? 0, 0)) / fullScale}%`);
  }

  put("speed", figure(now.sog_kn, 1));
  put("advice", figure(now.advised_speed_kn, 1));
  byId("advice-box").hidden = now.advised_speed_kn == null;
  if (answer) put("trip-label", now.activity === "berth" && now.trip_l ? "Last trip" : "This trip");
  putTotal("trip", now.trip_l);
  putTotal("today", now.today_l);
  putRow("shafts", now.shafts_rpm);

  const isApparent = now.wind_true_speed_ms == null && now.wind_rel_speed_ms != null;
  const [speed, angle] = isApparent ? [now.wind_rel_speed_ms, now.wind_rel_angle_deg] : [now.wind_true_speed_ms, now.wind_true_dir_deg];
  const bearing = `${String(Math.round(angle) % 360).padStart(3, "0")}°`;
  put("wind-label", isApparent ? "Apparent wind" : "True wind");
  put("wind", figure(speed == null ? null : speed * KN_PER_MS));
  put("wind-note", angle == null ? "" : isApparent ? `${bearing} from the bow` : `from ${bearing}`);
  byId("trend").style.visibility = answer ? "" : "hidden";
}

function showTrend(trend) {
  if (!trend || !window.Plotly) return;
  put("trend-name", trend.burn_of);
  const x = trend.age_s.map((age) => -age / 60);
  const size = parseFloat(getComputedStyle(byId("trend")).fontSize);
  const top = Math.max(10, ...trend.burn_l_h, ...trend.expected_l_h) * 1.2;
  const data = [
    { x, y: trend.expected_l_h, mode: "lines", line: { color: "var(--quiet)", width: size / 7, dash: "dot" } },
    { x, y: trend.burn_l_h, mode: "lines", line: { color: "var(--accent)", width: size / 4.5 } },
  ];
  const layout = {
    showlegend: false,
    font: { size },
    margin: { l: 0, r: size * 1.2, t: 4, b: 0 },
    xaxis: { range: [-15, 0], tickvals: [-15, -10, -5, 0], ticktext: ["", "10 min", "5 min", "now"], showgrid: false, zeroline: false },
    yaxis: { range: [0, top], nticks: 4 },
  };
  drawChart(byId("trend"), { data, layout }, { staticPlot: true });
}

poll("api/now", 1000, showNow);
// The figures never wait for the chart library.
addEventListener("load", () => poll("api/trend", 5000, showTrend));
