// The packed file, installed as a user would install it, runs the manual's examples.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import {
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

test("the package installs alone, and the manual's examples run", (t) => {
  const cwd = mkdtempSync(join(tmpdir(), "poolkit #1 é "));
  t.after(() => rmSync(cwd, { recursive: true }));
  const [packed] = readdirSync(join(ROOT, "build/npm"));
  writeFileSync(join(cwd, "package.json"), "{}");
  execFileSync("npm", ["install", "--offline", join(ROOT, "build/npm", packed)], { cwd });
  const installed = readdirSync(join(cwd, "node_modules")).filter((name) => !name.startsWith("."));
  assert.deepEqual(installed, ["poolkit"]);

  symlinkSync(join(ROOT, "js/node_modules/@tensorflow"), join(cwd, "node_modules/@tensorflow"));
  const manual = readFileSync(join(ROOT, "docs/javascript.md"), "utf8");
  const examples = [...manual.matchAll(/```js\n(.*?)```/gs)].map(([, code]) => code);
  assert.ok(examples.length >= 3);
  writeFileSync(join(cwd, "manual.mjs"), examples.join("\n"));
  const printed = execFileSync(process.execPath, ["manual.mjs"], {
    cwd,
    encoding: "utf8",
    stdio: "pipe",
  });
  const promised = [...manual.matchAll(/^console\.log.* \/\/ (.*)$/gm)].map(([, line]) => line);
  assert.deepEqual(printed.trim().split("\n"), promised);
});
