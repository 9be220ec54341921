#!/usr/bin/env node
// Starts the native bib, which npm installs as an optional dependency for this platform.

const { spawn } = require("node:child_process");
const fs = require("node:fs");
const manifest = require("./package.json");

/**
 * @param {string} message
 * @param {string} hint
 * @returns {never}
 */
function fail(message, hint) {
  console.error(`error: ${message}\n\nhint: ${hint}`);
  process.exit(1);
}

function findProgram() {
  const platform = `${process.platform}-${process.arch}`;
  const name = `${manifest.name}-${platform}`;
  try {
    const program = require.resolve(`${name}/bin/bib`);
    fs.accessSync(program, fs.constants.X_OK);
    return program;
  } catch {
    return fail(
      `the package ${name}, which holds bib for ${platform}, is missing or damaged`,
      `run \`npm install -g --include=optional ${manifest.name}\`. ` +
        "There are packages for macOS and for Linux with glibc, on x64 and arm64",
    );
  }
}

function hasTerminal() {
  try {
    fs.closeSync(fs.openSync("/dev/tty", "r"));
    return true;
  } catch {
    return false;
  }
}

/**
 * Runs the program as a child, and ends as it does.
 * @param {string} program
 * @param {string[]} args
 */
function supervise(program, args) {
  // A terminal sends these to the child itself, so passing them on would deliver them twice.
  const fromTerminal = hasTerminal() ? ["SIGINT", "SIGQUIT"] : [];
  for (const signal of /** @type {const} */ (["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"])) {
    process.on(signal, () => fromTerminal.includes(signal) || child.kill(signal));
  }
  const child = spawn(program, args, { stdio: "inherit" });
  child.on("error", (error) => fail(`could not start ${program}: ${error.message}`, "install the package again"));
  child.on("exit", (code, signal) => {
    process.exitCode = code ?? 1;
    if (signal) {
      process.removeAllListeners(signal);
      process.kill(process.pid, signal);
    }
  });
}

const program = findProgram();
const args = process.argv.slice(2);
// Since Node.js 22.15 bib can take this process's place, which leaves nothing to pass on.
if (process.execve) {
  process.execve(program, [program, ...args], process.env);
} else {
  supervise(program, args);
}
