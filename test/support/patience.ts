/** How long a test waits for one condition. It only catches hangs: a test must pass on a busy machine. */
export const PATIENCE_MS = 120_000
