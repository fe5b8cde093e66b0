/** `peerbatch start`: runs the node in the foreground until a signal, or a fault that it cannot ride out. */

import { takeForeground } from '../../../base/foreground.ts'
import { siteFolder } from '../../../base/site-folder.ts'
import { readRunnableConfig } from '../../../documents/site-file.ts'
import { runNode } from '../../node.ts'

export async function run(options: { dir: string }): Promise<void> {
  const folder = siteFolder(options.dir)
  const config = readRunnableConfig(folder)
  const { log, stop } = takeForeground({ level: config.logLevel, base: { site: config.name } })
  process.chdir(folder.root)
  await runNode(folder, config, log, stop)
  // Everything is stored by now, and a dial that libp2p has yet to give up is no reason to stay.
  process.exit()
}
