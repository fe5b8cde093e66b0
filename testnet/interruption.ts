/** Turns the signals that would end this process into a request, so that it can take its testnet down first. */

/** The handlers stay, as one Ctrl-C can arrive twice: from the terminal, and passed on by a parent. */
export function catchInterruption(): AbortSignal {
  const interruption = new AbortController()
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => interruption.abort())
  return interruption.signal
}
