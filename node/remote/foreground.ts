/** What a remote worker's process needs around it: a log, and a signal to stop. */
import { destination, type Logger, pino } from 'pino'

export function takeForeground(): { log: Logger; stop: AbortSignal } {
  const output = destination({ fd: 2, sync: true, maxLength: 2 ** 20 })
  // A log on a full disk, or with no reader, must not stop the worker.
  output.on('error', () => {})
  const log = pino({ base: undefined, timestamp: pino.stdTimeFunctions.isoTime }, output)
  const stopping = new AbortController()
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => stopping.abort())
  process.on('unhandledRejection', (error) => log.error({ err: error }, 'an operation failed unexpectedly'))
  return { log, stop: stopping.signal }
}
