// Opens a report in headless Chromium. tests/end_to_end/page.rs makes the reports and runs the other files here.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const found =
    process.env.CHROMIUM ?? names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  assert(found, "Chromium is not installed; run scripts/setup --tests, or set CHROMIUM");
  return found;
}

class Reader {
  /** @param {import("playwright-core").Page} page */
  constructor(page) {
    this.page = page;
  }

  /** Waits until the page shows what its address says. */
  async drawn() {
    await this.page.waitForFunction(() => document.querySelector("main")?.dataset.shows === location.hash);
  }

  /** @param {string} file @param {string} hash */
  async open(file, hash = "") {
    await this.page.goto(pathToFileURL(file) + hash);
    await this.drawn();
  }

  /** @param {string | RegExp} name @param {string} within */
  async follow(name, within = "body") {
    await this.page.locator(within).getByRole("link", { name, exact: true }).first().click();
    await this.drawn();
  }

  /** @param {string} label @param {string} option */
  async choose(label, option) {
    await this.page.getByLabel(label, { exact: true }).selectOption({ label: option });
    await this.drawn();
  }

  /** @param {string[]} keys */
  async press(...keys) {
    for (const key of keys) {
      await this.page.keyboard.press(key);
      await this.drawn();
    }
  }

  /** The text of each match, with runs of white space as one space. @param {string} selector */
  async texts(selector) {
    return (await this.page.locator(selector).allTextContents()).map((text) => text.replace(/\s+/g, " ").trim());
  }

  /** Names, roles and contrast, as axe judges them. */
  async assertAccessible() {
    await this.page.evaluate(readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8"));
    /** @type {import("axe-core").AxeResults} */
    const { violations } = await this.page.evaluate(
      "axe.run({ runOnly: ['wcag2a', 'wcag2aa'], resultTypes: ['violations'] })",
    );
    assert.deepEqual(
      violations.map(
        (violation) =>
          `${violation.id} in ${this.page.url()}: ${violation.nodes[0].html} ${violation.nodes[0].failureSummary}`,
      ),
      [],
    );
  }
}

/** Fails on any script error, dialog, or request for something other than the report. @param {(reader: Reader) => Promise<void>} steps */
export async function drive(steps) {
  const browser = await chromium.launch({ executablePath: findChromium(), args: FLAGS });
  /** @type {string[]} */
  const faults = [];
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, offline: true });
    page.on("pageerror", (error) => faults.push(String(error.stack)));
    page.on("console", (message) => faults.push(message.text()));
    page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
    page.on("request", (request) => request.isNavigationRequest() || faults.push(`a request: ${request.url()}`));
    await steps(new Reader(page));
  } finally {
    await browser.close();
    assert.deepEqual(faults, []);
  }
}
