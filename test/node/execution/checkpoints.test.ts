import { expect, test } from 'vitest'
import { Pauses } from '../../../node/execution/checkpoints/pauses.ts'
import { SaveOrder } from '../../../node/execution/checkpoints/save-order.ts'
import { OutputPatterns } from '../../../node/execution/task-files/output-patterns.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import { startRunner, type TestRunner } from '../runners/test-runner.ts'

const saving = (paths: string[], everyMs = 600_000) => ({
  checkpoint: { paths, everyMs, restored: 0, isSlice: true },
  graceMs: 20_000,
})

const savedBy = (site: TestRunner, { checkpoint }: Outcome) =>
  site.files({ result: 'fault', outputs: checkpoint?.tree.filter(({ path }) => !path.endsWith('/')) })

/** Moves the task once it has written `$OUT/ready`. */
async function moved(site: TestRunner, launch: Parameters<TestRunner['launch']>[0]) {
  const attempt = site.launch(launch)
  await expect.poll(() => site.lines('ready'), { interval: 10 }).not.toEqual([])
  site.send([{ type: 'kill', attempt, isMove: true }])
  return site.ended(attempt)
}

test('files that are written in place, one after the other, are taken only between two saves', async () => {
  const site = await startRunner()
  const script = `mkdir state; for step in $(seq 1000); do
    sleep 0.5; { printf $step; sleep 0.05; printf .; } > state/a; sleep 0.05; printf $step. > state/b
  done`
  site.launch({ script, ...saving(['state'], 50) })
  await expect.poll(() => site.checkpoints.length).toBeGreaterThanOrEqual(2)
  for (const [a, b] of site.checkpoints) expect([a, b]).toEqual([expect.stringMatching(/^\d+\.$/), a])
})

test('what a program saves on SIGTERM is taken, even after the shell that started it has died', async () => {
  const site = await startRunner()
  // The child says when it is ready, as it would miss a SIGTERM that came before it had dropped the trap.
  const program = `trap 'printf be > state; sleep 0.2; printf gun >> state; exit' TERM
    { echo > "$OUT/ready"; exec sleep 600; } & wait`
  const outcome = await moved(site, {
    script: 'sh -c "$PROGRAM"; true',
    env: { PROGRAM: program },
    ...saving(['state']),
  })
  expect([outcome.result, outcome.outputs, savedBy(site, outcome)]).toEqual([
    'cancelled',
    undefined,
    { state: 'begun' },
  ])
})

test('a save that is cut off at the end of the grace leaves the one before in force', async () => {
  const site = await startRunner()
  const script = `trap 'exec > state; printf half; sleep 600' TERM; printf whole > state; echo > "$OUT/ready"; sleep 600 & wait`
  expect(savedBy(site, await moved(site, { script, ...saving(['state']), graceMs: 200 }))).toEqual({ state: 'whole' })
})

test.each(['kill -s KILL $$', 'kill -s SEGV $$', 'exit 1'])(
  'a save that `%s` cuts off during the grace leaves the one before in force',
  async (ending) => {
    const site = await startRunner()
    const script = `trap 'exec > state; printf half; ${ending}' TERM; printf whole > state; echo > "$OUT/ready"; sleep 600 & wait`
    expect(savedBy(site, await moved(site, { script, ...saving(['state']) }))).toEqual({ state: 'whole' })
  },
)

test('a save that is under way at the warning is not taken, although the program then exits with 0', async () => {
  const site = await startRunner()
  const script = `trap 'printf lf; exit 0' TERM; printf whole > state
    until [ -e "$OUT/taken" ]; do sleep 0.05; done; exec > state; printf ha; echo > "$OUT/ready"; sleep 600 & wait`
  const attempt = site.launch({ script, ...saving(['state'], 50) })
  await expect.poll(() => site.checkpoints).toEqual([['whole']])
  await site.run({ script: 'echo > "$OUT/taken"' })
  await expect.poll(() => site.lines('ready')).not.toEqual([])
  site.send([{ type: 'kill', attempt, isMove: true }])
  expect(savedBy(site, await site.ended(attempt))).toEqual({ state: 'whole' })
})

test('a log that stays open is taken once the program has closed it and exited with 0', async () => {
  const site = await startRunner()
  const script = `trap 'printf last; exit 0' TERM; exec >> log; printf first,; sleep 600 & wait`
  const outcome = await site.run({ script, timeSeconds: 1, ...saving(['log'], 50) })
  expect(savedBy(site, outcome)).toEqual({ log: 'first,last' })
})

test('a file that is open when its task is stopped is no checkpoint, and the slice says why', async () => {
  const site = await startRunner()
  const script = `trap 'exit 0' TERM; exec > state; printf half; sleep 600 & wait`
  expect(await site.run({ script, timeSeconds: 1, ...saving(['state']) })).toEqual({
    ...{ result: 'fault', stopped: 'slice', ranMs: expect.any(Number), usage: expect.anything() },
    reason: expect.stringMatching(/^its slice of .* was over, and its files were being written/),
  })
})

test('a checkpoint stands for the inputs under its paths, and is among the outputs even if it does not change again', async () => {
  const site = await startRunner()
  const given = [site.input('state/a', 'first'), site.input('state/deleted', 'old'), site.input('state/same', 'same')]
  const restored = [site.input('state/a', 'second'), site.input('state/same', 'same')]
  const { checkpoint, graceMs } = saving(['state'])
  const inputs = [...given, ...restored]
  const outcome = await site.run({
    script: 'ls state > seen',
    inputs,
    graceMs,
    checkpoint: { ...checkpoint, restored: 2 },
  })
  expect([site.files(outcome), outcome.checkpoint]).toEqual([{ seen: 'a\nsame\n', 'state/a': 'second' }, undefined])
})

test('--signal=B: reaches the script alone, before its time limit and when it is stopped', async () => {
  const site = await startRunner()
  const script = `trap 'kill $! && echo warned; exit 0' USR1; sleep 600 & echo > "$OUT/ready"; wait`
  const batchScript = { system: 'slurm', name: 'job', stdout: 'log', signal: { name: 'USR1', seconds: 59 } } as const
  const stopped = await moved(site, { script, batchScript, graceMs: 59_000 })
  const timed = await site.run({ script, batchScript, graceMs: 59_000, timeSeconds: 60 })
  expect([stopped, timed].map(({ result, stdout }) => [result, site.text(stdout)])).toEqual([
    ['cancelled', expect.stringMatching(/^warned\nslurmstepd: error: .* CANCELLED AT .*\n$/)],
    ['succeeded', 'warned\n'],
  ])
})

test('a pause counts only if it is nearly as long as the longest lately, unless a file was open in that', () => {
  const pauses = new Pauses(10_000, 0)
  for (const atMs of [100, 2_100, 2_400]) pauses.noteChange(atMs, atMs)
  expect([pauses.neededMs(2_500), pauses.neededMs(60_000)]).toEqual([1_200, 0])
  pauses.noteOpen(3_700)
  expect(pauses.neededMs(3_700)).toBe(180)
})

test.each([
  ['waits as long within a save as between two', 'a 300 b 300 a 300 b 300 a', true],
  ['waits longer within a save, and has ended one', 'a 600 b 100 a 600 b', false],
  ['waits longer within a save', 'config 0 a 600 b 100 a 600 b 100 a', true],
  ['wrote its last file once before its loop', 'b 700 a 30 b 700 a 30 b', false],
])('the order of its writes shows whether a program that %s is in mid-save', (_, writes, isMidSave) => {
  const order = new SaveOrder()
  let [before, mtimeMs] = [{ files: new Map(), key: '', newestMs: 0 }, 0]
  for (const word of writes.split(' ')) {
    if (/\d/.test(word)) mtimeMs += Number(word)
    else {
      const after = { ...before, files: new Map(before.files).set(word, { ino: 1, size: 1, mtimeMs }) }
      order.noteChange(before, after)
      before = after
    }
  }
  expect(order.isMidSave).toBe(isMidSave)
})

test.each([
  ['state.pt', []],
  ['run/state', ['run', 'run/state', 'run/state/x']],
  ['run/ckpt-*.pt', ['run']],
  ['*/state', ['data', 'run', 'run/state', 'run/state/x']],
  ['run/**/last', ['run', 'run/state', 'run/state/x']],
])('a look for %s enters only %j', (pattern, entered) => {
  const patterns = new OutputPatterns([pattern])
  expect(['data', 'run', 'run/state', 'run/state/x'].filter((folder) => patterns.mayLieIn(folder))).toEqual(entered)
})
