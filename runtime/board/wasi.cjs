// Starts the test program where it is built for WebAssembly: node wasi.cjs PROGRAM REQUEST REPLY
const { readFileSync } = require("node:fs");
const { dirname } = require("node:path");
const { setFlagsFromString } = require("node:v8");
const { WASI } = require("node:wasi");

// Otherwise the first calls would time the engine's quick, unoptimised code.
setFlagsFromString("--no-liftoff");

const args = process.argv.slice(2);
const folder = dirname(args[0]);
const wasi = new WASI({ version: "preview1", args, preopens: { [folder]: folder }, returnOnExit: true });
const program = new WebAssembly.Module(readFileSync(args[0]));
process.exitCode = wasi.start(new WebAssembly.Instance(program, { wasi_snapshot_preview1: wasi.wasiImport }));
