// tests/programs/waived.c with three waivers, after one message.

import assert from "node:assert/strict";
import { drive } from "./driver.js";

await drive(async (reader) => {
  await reader.open("report.html");
  await reader.page.getByText("Waivers (3)").click();
  assert.match((await reader.texts("details[open] li"))[0], /^waived\.c:6: <b>only<\/b> advice \(\d+ elements\)$/);
  await reader.assertAccessible();
  await reader.follow("all-events-s-loop");
  assert.match((await reader.texts("main"))[0], /1\/1.*1 waived.*Nothing is uncovered/);
  await reader.choose("Show", "waived");
  await reader.page.locator("button.opener").click();
  assert.match((await reader.texts(".reason"))[0], /waived: one is enough$/);
  assert.equal(await reader.page.locator(".grid td.waived").count(), 1);
  await reader.assertAccessible();
});
