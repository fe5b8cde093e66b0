/** What the process of a node or a remote worker needs around it: a log, and a signal to stop. */
import { isatty } from 'node:tty'
import { destination, type Logger, type LoggerOptions, pino } from 'pino'

export function takeForeground(options: Pick<LoggerOptions, 'level' | 'base'> = {}): {
  log: Logger
  stop: AbortSignal
} {
  const output = destination({ fd: 2, sync: true, maxLength: 2 ** 20 })
  // A log on a full disk, or with no reader, must not stop the process.
  output.on('error', () => {})
  const log = pino({ base: undefined, timestamp: pino.stdTimeFunctions.isoTime, ...options }, output)
  process.on('unhandledRejection', (error) => log.error({ err: error }, 'an operation failed unexpectedly'))

  const stopping = new AbortController()
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stopping.abort())
  // Node.js undoes nohup as it starts. What still shows of nohup is that no stream is left on the terminal.
  const hasTerminal = [0, 1, 2].some(isatty)
  process.on('SIGHUP', () => hasTerminal && stopping.abort())
  return { log, stop: stopping.signal }
}
