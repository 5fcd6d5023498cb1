// Vitest takes a reporter only as a file. This one is defined in preload.cjs.
export default globalThis[Symbol.for("triflux.vitest")] || class {};
