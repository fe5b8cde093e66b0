/** Given more than this, Node's timers fire at once, and a socket's may throw where no caller could catch it. */
export const LONGEST_TIMEOUT_MS = 2 ** 31 - 1
