/** `npm run bench:limits`: how long the costliest frames that a peer can send take to refuse, and in how much memory. */
import { execFileSync } from 'node:child_process'
import { pino } from 'pino'
import { print, table } from '../../node/cli/output.ts'
import { Conduct } from '../../node/overlay/conduct.ts'
import { Inbox } from '../../node/overlay/inbox.ts'
import { LIMITS } from '../../protocols/limits.ts'

const MiB = 2 ** 20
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

async function measure(frame: Buffer): Promise<string[]> {
  let passed = 0
  const inbox = new Inbox({
    conduct: new Conduct(),
    log: pino({ enabled: false }),
    onMessages: (messages) => {
      passed += messages.length
    },
    onRoster: async () => {},
    onFailure: () => {},
  })
  const before = process.cpuUsage()
  inbox.add(frame)
  await inbox.drained
  const { user, system } = process.cpuUsage(before)
  const figures = [frame.length / MiB, (user + system) / 1000, process.resourceUsage().maxRSS / 1024]
  return [passed > 0 ? 'no' : 'yes', ...figures.map((figure) => figure.toFixed(0))]
}

const [, script = '', only = ''] = process.argv
const make = FRAMES[only]
if (make) print((await measure(make())).join())
else {
  // Each in a process of its own, so that each has its own peak.
  const run = (name: string): string[] =>
    String(execFileSync(process.execPath, [script, name]))
      .trim()
      .split(',')
  const rows = Object.keys(FRAMES).map((name) => [name, ...run(name)])
  print(table([['FRAME', 'REFUSED', 'MiB', 'CPU ms', 'PEAK MiB'], ...rows]))
}
