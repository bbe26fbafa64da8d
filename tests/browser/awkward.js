// Markup, quotes, control characters and Latin-1 in a file's name, its source, a run's name and the program's output.

import assert from "node:assert/strict";
import { drive } from "./driver.js";

await drive(async (reader) => {
  const markup = "<img src=x onerror=alert(1)>";
  /** @type {[string, string[]][]} */
  const views = [
    ["#summary", [markup, "<b>&\"'|`␁\ufffd.c:"]],
    ["#source?line=2", [`/* </script><!-- ${markup} ]]> & " ' ␛[31m café \\u{202e} */`, "<b>&\"'|`␁\ufffd.c, line 2"]],
    ["#elements", []],
    ["#edges?edge=0", ["MPI_Send"]],
    ["#graph", []],
    ["#timeline", [markup]],
    ["#findings?finding=0", [markup]],
    ["#tests", ['<i>␛"run"', markup]],
  ];
  for (const [hash, expected] of views) {
    await reader.open("report.html", hash);
    const [text] = await reader.texts("main");
    for (const part of expected) assert(text.includes(part), `${hash} lacks ${part}: ${text.slice(0, 1000)}`);
    assert.doesNotMatch(text, /\p{Cc}/u);
    assert.equal(await reader.page.locator("img, b, i").count(), 0);
  }
  await reader.choose("Test", '<i>␛"run"');
  assert.equal(await reader.page.locator(".list tbody tr").count(), 1);
});
