/** `peerbatch start`: runs the node in the foreground until a signal, or a fault that it cannot ride out. */
import { destination, pino } from 'pino'
import { readRunnableConfig } from '../../config/site-config.ts'
import { runNode } from '../../site/node.ts'
import { siteFolder } from '../../site-folder.ts'

export async function run(options: { dir: string }): Promise<void> {
  const folder = siteFolder(options.dir)
  const config = readRunnableConfig(folder)
  const output = destination({ fd: 2, sync: true, maxLength: 2 ** 20 })
  // A log on a full disk, or with no reader, must not stop the node.
  output.on('error', () => {})
  const log = pino(
    { level: config.logLevel, base: { site: config.name }, timestamp: pino.stdTimeFunctions.isoTime },
    output,
  )

  const stopping = new AbortController()
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => stopping.abort())
  process.on('unhandledRejection', (error) => log.error({ err: error }, 'an operation failed unexpectedly'))
  process.chdir(folder.root)
  await runNode(folder, config, log, stopping.signal)
  // Everything is stored by now, and a dial that libp2p has yet to give up is no reason to stay.
  process.exit()
}
