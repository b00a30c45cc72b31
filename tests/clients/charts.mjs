// Renders the charts with Mermaid, checks that subjects with special characters stay text, and saves screenshots.
// Usage, under tests/live/redmine.sh: node charts.mjs BINARY OUTPUT_DIRECTORY
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

const [binary, outputDirectory] = process.argv.slice(2);
const env = {
  LYCHEE_REDMINE_URL: process.env.LIVE_HTTP,
  LYCHEE_REDMINE_API_KEY: "managerTestKey".padEnd(40, "0"),
  LYCHEE_REDMINE_TODAY: "2026-06-17",
};

function callTool(tool, input) {
  return JSON.parse(execFileSync(binary, [tool, "--json", "-"], { env, input: JSON.stringify(input) }));
}

const subjects = [
  "a: b; c #d END",
  '%% not a comment %%{init: {"theme":"dark"}}%% END',
  "\"quoted\" 'twice' `x` END",
  "first\nsection second\r\nEND",
  "title 設計：レビュー END",
  "click i1 call alert() <b>&amp;</b> $$x$$ END",
];
const children = subjects.map((subject, index) => ({
  subject, start_date: "2026-06-15", due_date: "2026-06-17", after: index % 2 ? [index - 1] : [],
}));
callTool("create_issue", { project_id: "plans", subject: "excludes END", children });

// The README shows this project.
callTool("update_issue", { id: 5, subject: "Acceptance test" });

const charts = {
  gantt: [callTool("get_schedule", { project_id: "atlas", view: "gantt" }), "ログイン画面", 1],
  awkward: [callTool("get_schedule", { project_id: "plans", view: "gantt" }), "END", subjects.length + 1],
  crowded: [callTool("get_schedule", { project_id: "big", view: "gantt" }), "Work item", 40],
  empty: [callTool("get_schedule", { project_id: "empty", view: "gantt" }), "Today", 1],
  evm: [callTool("get_evm", { project_id: "atlas", view: "chart", unit: "daily" }), "2026-06-17", 1],
  "evm-big": [callTool("get_evm", { project_id: "big", view: "chart", today: "2026-09-01" }), "2026-09-01", 1],
  "evm-empty": [callTool("get_evm", { project_id: "empty", view: "chart" }), "Hours", 1],
};

const browser = await chromium.launch({
  executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-background-networking", "--disable-component-update", "--disable-quic"],
});
const page = await browser.newPage({ viewport: { width: 1200, height: 900 } });
await page.addScriptTag({ path: fileURLToPath(new URL("node_modules/mermaid/dist/mermaid.min.js", import.meta.url)) });
for (const [name, [output, expectedText, expectedCount]] of Object.entries(charts)) {
  const labels = await page.evaluate(async (source) => {
    document.body.innerHTML = (await globalThis.mermaid.render("chart", source)).svg;
    return [...document.querySelectorAll("svg text")].map((label) => label.textContent);
  }, output.mermaid);
  assert.equal(labels.filter((label) => label.includes(expectedText)).length, expectedCount, `${name}: ${labels}`);
  await page.locator("svg").screenshot({ path: `${outputDirectory}/${name}.png` });
  console.log(`${outputDirectory}/${name}.png ok`);
}
await browser.close();
