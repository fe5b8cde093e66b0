/**
 * The local worker process: `node main.js SITE_FOLDER`, started by the site's node.
 * It outlives that node, dials until one answers, and exits once it has no node and nothing runs.
 * A fork costs in proportion to the memory of the process, so this one loads neither zod, pino nor libp2p.
 */
import { mkdirSync } from 'node:fs'
import { connect, type Socket } from 'node:net'
import type { FromWorker } from '../../../protocols/worker.ts'
import { siteFolder } from '../../base/site-folder.ts'
import { lockFolder } from '../processes/folder-lock.ts'
import { closeInheritedFiles } from '../processes/inherited-files.ts'
import { loadLibc } from '../processes/libc.ts'
import { logPipeOpener } from '../processes/log-pipes.ts'
import { findMarker } from '../processes/process-mark.ts'
import { processStarter } from '../processes/start-process.ts'
import { SharedLink } from '../task-files/tmp-link.ts'
import { SOCKET_NAME, WORKER_VERSION, workerFolder } from './layout.ts'
import { encodeLines, readLines } from './message-lines.ts'
import { SandboxPool } from './sandbox-pool.ts'
import { Spool } from './spool.ts'
import { Worker } from './worker.ts'

const REDIAL_MS = 100
/** While launches are queued, messages are gathered for this long, so that the node commits once for all of them. */
const GATHER_MS = 80

closeInheritedFiles()
/** It never outlives a pilot that started it: a batch system may kill only the pilot's own process group. */
const pilot = Number(process.env.PEERBATCH_PILOT_PID)
const site = siteFolder(process.argv[2] ?? '.')
const folder = workerFolder(site)
// A socket's path may be only about 100 bytes long, so it is dialled from beside it.
process.chdir(folder.root)
if (!lockFolder(folder.root, WORKER_VERSION)) process.exit(0)

mkdirSync(site.work, { recursive: true, mode: 0o700 })
const libc = await loadLibc()
const openLogPipe = logPipeOpener(folder.pipes, libc)
const marker = findMarker()
if (!marker) console.error('prlimit is missing or cannot mark processes: a task that detaches one may leave it behind')
const spool = new Spool({ reuses: marker !== undefined })
const sandboxes = new SandboxPool(site, openLogPipe)
const sharedLink = new SharedLink(site.work)
process.on('exit', () => sharedLink.remove())
const worker = new Worker(
  { site, openLogPipe, spool, sandboxes, sharedLink, startProcess: processStarter(libc, marker), lacksCounts: !libc },
  tell,
)

let link: Socket | undefined
const unsent: FromWorker[] = []
const gathering = setTimeout(flush, GATHER_MS)

function tell(message: FromWorker): void {
  if (!link) return
  if (unsent.push(message) === 1) gathering.refresh()
  if (!worker.hasQueuedLaunches) flush()
}

function flush(): void {
  if (unsent.length > 0 && link?.writable) link.write(encodeLines(unsent.splice(0)))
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
    unsent.length = 0
    if (worker.settle()) process.exit(0)
    if (pilot && process.ppid !== pilot) void stop()
    else setTimeout(dial, REDIAL_MS)
  })
}

/** What the node does not hear before the exit, it hears from the next worker. */
async function stop(): Promise<void> {
  await worker.stop()
  flush()
  process.exit(0)
}

for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, stop)
dial()
