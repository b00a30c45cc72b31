// Saves reports in both languages, checks that they load no external resource, and saves a PNG and a PDF of each.
// Usage, under tests/live/redmine.sh and after evaluating report.rb: node report.mjs BINARY OUTPUT_DIRECTORY
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync } from "node:fs";

import { chromium } from "playwright-core";

const [binary, outputDirectory] = process.argv.slice(2);
const env = {
  LYCHEE_REDMINE_URL: process.env.LIVE_HTTP,
  LYCHEE_REDMINE_API_KEY: "managerTestKey".padEnd(40, "0"),
  LYCHEE_REDMINE_TODAY: "2026-06-17",
};
const summaries = {
  en: "Search took four days more than planned, and two-factor login was added at the customer's request.\nWe propose to move Beta by a week.",
  ja: "検索機能が計画より4日延び、ご要望により二要素認証を追加しました。\nベータ版の1週間延期をご相談させてください。",
};

const browser = await chromium.launch({
  executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-background-networking", "--disable-component-update", "--disable-quic"],
});
const page = await browser.newPage({ viewport: { width: 900, height: 900 } });
page.on("request", (request) => assert.fail(`the report requests ${request.url()}`));
mkdirSync(outputDirectory, { recursive: true });
for (const [project, scopeFlags] of [["portal", []], ["atlas", ["--version_id=Beta"]], ["big", []]]) {
  for (const [language, summary] of Object.entries(summaries)) {
    const name = `${outputDirectory}/report-${project}-${language}`;
    rmSync(`${name}.html`, { force: true });
    execFileSync(binary, ["save_report", project, ...scopeFlags, "--language", language, "--summary", summary, "--save_to", `${name}.html`], { env });
    await page.setContent(readFileSync(`${name}.html`, "utf8"));
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 900, `${name} is too wide`);
    await page.screenshot({ path: `${name}.png`, fullPage: true });
    await page.pdf({ path: `${name}.pdf`, preferCSSPageSize: true });
    console.log(`${name} ok`);
  }
}
await browser.close();
