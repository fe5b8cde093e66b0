/**
 * The local worker process: `node main.js SITE_FOLDER`, started by the site's node.
 * It outlives that node, dials until one answers, and exits once it has no node and nothing runs.
 * A fork costs in proportion to the memory of the process, so this one loads neither zod, pino nor libp2p.
 */
import { mkdirSync } from 'node:fs'
import { connect, type Socket } from 'node:net'
import type { FromWorker } from '../../protocols/worker.ts'
import { closeInheritedFiles } from '../isolation/inherited-files.ts'
import { siteFolder } from '../site-folder.ts'
import { claim } from './claim.ts'
import { SOCKET_NAME, workerFolder } from './layout.ts'
import { LogPipes } from './log-pipes.ts'
import { encodeLines, readLines } from './message-lines.ts'
import { findMarker } from './process-mark.ts'
import { Worker } from './worker.ts'

const REDIAL_MS = 100

closeInheritedFiles()
const site = siteFolder(process.argv[2] ?? '.')
const folder = workerFolder(site)
// A socket's path may be only about 100 bytes long, so it is dialled from beside it.
process.chdir(folder.root)
if (!claim(folder.root)) process.exit(0)

mkdirSync(site.work, { recursive: true, mode: 0o700 })
const marker = findMarker()
if (!marker) console.error('prlimit is missing or cannot mark processes: a task that detaches one may leave it behind')

let link: Socket | undefined
const worker = new Worker({ site, marker, pipes: new LogPipes(folder.pipes) }, tell)

function tell(message: FromWorker): void {
  if (link?.writable) link.write(encodeLines([message]))
}

function dial(): void {
  const socket = connect({ path: SOCKET_NAME }, () => {
    link = socket
    worker.greet()
  })
  readLines(socket, (line) => worker.handle(JSON.parse(line)))
  // An absent or dying node is routine, and `close` follows.
  socket.on('error', () => {})
  socket.on('close', () => {
    link = undefined
    if (worker.settle()) process.exit(0)
    setTimeout(dial, REDIAL_MS)
  })
}

for (const signal of ['SIGTERM', 'SIGINT']) {
  // What the node does not hear before the exit, it hears from the next worker.
  process.on(signal, () => void worker.stop().then(() => process.exit(0)))
}
dial()
