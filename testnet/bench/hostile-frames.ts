/** How long the costliest frames that a peer can send take to refuse, and in how much memory. */
import { execFileSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { pino } from 'pino'
import { largestKiB } from '../../node/execution/processes/usage.ts'
import { Inbox } from '../../node/net/overlay/inbox.ts'
import { RateLimits } from '../../node/net/overlay/rate-limits.ts'
import { LIMITS } from '../../protocols/limits.ts'
import type { Figure } from './figures.ts'

const SCRIPT = fileURLToPath(import.meta.url)
const NEARLY_TOO_MANY = LIMITS.requestValues - 100

function filled(start: string, unit: string, end: string, count: number): Buffer {
  return Buffer.concat([Buffer.from(start), Buffer.alloc(unit.length * count, unit), Buffer.from(end)])
}

const ASSIGN = '[{"type":"assign","placement":1,"floor":1,"job":"x","user":"u","template":'
const FRAMES: Record<string, () => Buffer> = {
  'nested too deeply': () => Buffer.alloc(LIMITS.frameBytes, '['),
  'too many values': () => filled('[', '{},', '0]', Math.floor(LIMITS.frameBytes / 3) - 1),
  'too many messages': () => filled('[', '0,', '0]', NEARLY_TOO_MANY),
  'too many attempts': () => filled('[{"type":"cancel","attempts":[', '{},', '0]}]', NEARLY_TOO_MANY / 2),
  'too long a script': () => filled(`${ASSIGN}{"script":"`, 'x', '"}}]', LIMITS.frameBytes - 200),
  'too many variables': () => {
    const fields = Array.from({ length: NEARLY_TOO_MANY }, (_, at) => `"v${at}":0`)
    return Buffer.from(`${ASSIGN}{"env":{${fields.join()}}}}]`)
  },
  'many large objects': () => {
    const object = (_: unknown, nth: number): string =>
      `{${Array.from({ length: LIMITS.fieldsPerObject }, (_, at) => `"v${nth}_${at}":0`).join()}}`
    return Buffer.from(`[${Array.from({ length: LIMITS.requestValues / LIMITS.fieldsPerObject - 1 }, object).join()}]`)
  },
  'not JSON': () => filled('"', 'x', '', LIMITS.frameBytes - 1),
}

interface Cost {
  cpuMs: number
  peakMiB: number
}

/** Each frame meets a process of its own, so that each has its own peak. */
export async function measure(): Promise<Figure[]> {
  return Object.keys(FRAMES).flatMap((name) => {
    const { cpuMs, peakMiB }: Cost = JSON.parse(execFileSync(process.execPath, [SCRIPT, name], { encoding: 'utf8' }))
    return [
      { name, value: cpuMs, unit: 'ms of CPU', atMost: 1_000 },
      { name, value: peakMiB, unit: 'MiB at the peak' },
    ]
  })
}

async function refuse(frame: Buffer): Promise<Cost> {
  let passed = 0
  const inbox = new Inbox({
    rateLimits: new RateLimits(),
    log: pino({ enabled: false }),
    onMessages: (messages) => {
      passed += messages.length
    },
    onAside: () => {},
    onRoster: async () => {},
    onFailure: () => {},
  })
  const before = process.cpuUsage()
  inbox.add(frame)
  await inbox.drained
  const { user, system } = process.cpuUsage(before)
  if (passed > 0) throw new Error('the frame was not refused')
  return { cpuMs: (user + system) / 1000, peakMiB: largestKiB([process.pid]) / 1024 }
}

const makeFrame = process.argv[1] === SCRIPT && FRAMES[process.argv[2] ?? '']
if (makeFrame) process.stdout.write(JSON.stringify(await refuse(makeFrame())))
