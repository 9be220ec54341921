// Node.js loads this before each program that a check starts. If that program is a test runner, it reports every
// test into $BIB_REPORTS and goes on past failures. Any other program is left as it is.
"use strict";

const { EventEmitter } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");

/** @typedef {(name: string[], status: "passed" | "failed" | "skipped", error?: any) => void} Report */

/**
 * The start of this process's report files, or nothing if another runner is reporting. Programs that the tests
 * start must not report, as their failures may be what the tests expect.
 */
function claimReport() {
  const folder = process.env.BIB_REPORTS;
  delete process.env.BIB_REPORTS;
  return folder && path.join(folder, `javascript-${process.pid}-${Date.now()}`);
}

/**
 * Opens a report. Until `finish` is called, a second file says that `runner` failed, in case it crashes.
 * @param {string} stem
 * @param {string} runner
 */
function openReport(stem, runner) {
  const unfinished = `${stem}-unfinished.jsonl`;
  fs.writeFileSync(unfinished, JSON.stringify({ name: [runner], status: "failed", message: "It ended early." }));
  // Tests may replace the functions of `fs` and `JSON` with mocks.
  const [file, write, remove, stringify] = [fs.openSync(`${stem}.jsonl`, "a"), fs.writeSync, fs.rmSync, JSON.stringify];
  /** @type {Report} */
  const report = (name, status, error) => {
    const message = String(error?.stack ?? error?.message ?? error ?? "");
    write(file, `${stringify({ name: name.map(String), status, message })}\n`);
  };
  return { report, finish: () => remove(unfinished, { force: true }) };
}

/**
 * @param {string} stem
 * @param {string} runner
 * @returns {(events: EventEmitter) => void}
 */
function reportNodeTest(stem, runner) {
  const { report, finish } = openReport(stem, runner);
  let hasFailure = false;
  process.on("exit", (code) => (code === 0 || hasFailure) && finish());
  /** @type {string[]} */
  const titles = [];
  /** @param {any} test @param {boolean} failed */
  const record = (test, failed) => {
    const error = test.details?.error;
    if (failed ? error?.failureType === "subtestsFailed" : test.details?.type === "suite") return;
    const isFile = test.file && path.resolve(test.name) === test.file;
    const name = isFile ? [test.file] : [test.file ?? "", ...titles.slice(0, test.nesting), test.name];
    hasFailure = hasFailure || failed;
    report(name, test.skip || test.todo ? "skipped" : failed ? "failed" : "passed", error?.cause ?? error);
  };
  return (events) => {
    events.on("test:start", (test) => titles.splice(test.nesting, titles.length, test.name));
    events.on("test:pass", (test) => record(test, false));
    events.on("test:fail", (test) => record(test, true));
  };
}

/** @param {string} stem @param {any} runner */
function reportMocha(stem, runner) {
  const { report, finish } = openReport(stem, "mocha");
  /** @param {any} suite */
  const neverBail = (suite) => suite.bail(false).suites.forEach(neverBail);
  runner.on("start", () => neverBail(runner.suite));
  runner.on("pass", (/** @type {any} */ test) => report(test.titlePath(), "passed"));
  runner.on("pending", (/** @type {any} */ test) => report(test.titlePath(), "skipped"));
  runner.on("fail", (/** @type {any} */ test, /** @type {any} */ error) => report(test.titlePath(), "failed", error));
  runner.on("end", finish);
}

/** node:test and Mocha have no option that adds a reporter beside the project's own, but both emit events. */
function watchForRunners() {
  // One file of `node --test` reports from its start, since it may fail before it loads node:test.
  const fileStem = process.env.NODE_TEST_CONTEXT && claimReport();
  const listenToFile = fileStem && reportNodeTest(fileStem, process.argv[1]);
  const emitter = /** @type {any} */ (EventEmitter);
  const init = emitter.init;
  emitter.init = function (/** @type {any[]} */ ...options) {
    init.apply(this, options);
    const isNodeTest = this.constructor?.name === "TestsStream";
    const isMocha = typeof this.runSuite === "function" && typeof this.checkGlobals === "function";
    if (!isNodeTest && !isMocha) return;
    emitter.init = init;
    const stem = claimReport();
    if (isNodeTest && listenToFile) listenToFile(this);
    else if (isNodeTest && stem) reportNodeTest(stem, process.argv[1] ?? "node:test")(this);
    else if (stem) reportMocha(stem, this);
  };
}

/** @type {[RegExp, (file: string) => string[]][]} */
const OPTIONS = [
  [/\/(jest|jest-cli)\/bin\/jest\.js$|\/react-scripts\/scripts\/test\.js$/, (to) => ["--json", `--outputFile=${to}`]],
  [/\/vitest\/vitest\.mjs$/, (to) => ["--reporter=default", "--reporter=json", `--outputFile.json=${to}`]],
  [/\/ava\/(entrypoints\/)?cli\.m?js$/, () => ["--tap", "--no-fail-fast"]],
];

if (process.env.BIB_REPORTS) {
  const program = fs.existsSync(process.argv[1] ?? "") ? fs.realpathSync(process.argv[1]) : "";
  const options = OPTIONS.find(([pattern]) => pattern.test(program))?.[1];
  const given = process.argv.slice(2);
  if (!options) {
    watchForRunners();
  } else if (!given.some((argument) => /^--(outputFile|json$|tap$)/.test(argument))) {
    const isBail = (/** @type {string} */ word) => /^(--bail(=.*)?|--fail-fast)$/.test(word ?? "");
    const kept = given.filter((word, at) => !isBail(word) && !(isBail(given[at - 1]) && /^\d+$/.test(word)));
    const end = kept.includes("--") ? kept.indexOf("--") : kept.length;
    kept.splice(end, 0, ...options(`${claimReport()}.json`));
    process.argv.splice(2, given.length, ...kept);
  }
}
