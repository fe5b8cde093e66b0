import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { endProcess } from '../../../../node/execution/processes/end-process.ts'
import { findMarker } from '../../../../node/execution/processes/process-mark.ts'
import { identify } from '../../../../node/execution/processes/process-table.ts'
import { endLocalWorker } from '../../../../node/runners/local/worker-process.ts'
import { startRunner, type TestRunner } from '../../runners/test-runner.ts'

/** Leaves four processes: in the background, under nohup, double-forked, and with no tie to the task but its mark. */
const SCATTER = `
  idle='echo $$ >> "$0/pids"; exec sleep 600'
  sh -c "$idle" "$OUT" &
  nohup sh -c "$idle" "$OUT" > /dev/null 2>&1 &
  (sh -c "$idle" "$OUT" &)
  (cd /; setsid env -i /bin/sh -c "$idle" "$OUT" > /dev/null 2>&1 &)
  until [ "$(cat "$OUT/pids" 2> /dev/null | wc -l)" = 4 ]; do sleep 0.01; done
  echo scattered
`

async function scatter(site: TestRunner) {
  const attempt = site.launch({ script: `${SCATTER} sleep 600` })
  await expect.poll(() => site.runner.readLog(attempt, 'stdout', 0)).toMatchObject({ base64: btoa('scattered\n') })
  expect(site.survivors()).toHaveLength(4)
  return attempt
}

function startStranger(cwd: string) {
  const stranger = spawn('sleep', ['600'], { cwd, stdio: 'ignore' })
  onTestFinished(async () => {
    if (stranger.kill()) await once(stranger, 'exit')
  })
  return stranger.pid as number
}

describe.runIf(findMarker())('no process of a task is left', () => {
  test('after its normal end, though they hold its logs open', async () => {
    const site = await startRunner()
    expect(await site.run({ script: SCATTER })).toMatchObject({ result: 'succeeded' })
    expect([site.lines('pids').length, site.survivors()]).toEqual([4, []])
  })

  test('after a kill, which spares other tasks and a stranger in its folder', async () => {
    const site = await startRunner()
    const attempt = await scatter(site)
    const stranger = startStranger(join(site.folder.work, attempt, 'task'))
    const other = site.launch({ script: 'until [ -e "$OUT/go" ]; do sleep 0.01; done' })
    site.runner.send([{ type: 'kill', attempt }])
    expect(await site.ended(attempt)).toMatchObject({ result: 'cancelled' })
    expect(site.survivors()).toEqual([])
    expect(identify(stranger)).toBeDefined()
    site.launch({ script: 'touch "$OUT/go"' })
    expect(await site.ended(other)).toMatchObject({ result: 'succeeded' })
  })

  test('after a time limit, though they ignore SIGTERM', async () => {
    const site = await startRunner()
    const outcome = await site.run({ script: `trap '' TERM; ${SCATTER} sleep 600`, timeSeconds: 0.3 })
    expect([outcome.reason, site.survivors()]).toEqual(['time limit of 0.3s reached', []])
  })

  test('after it is forgotten, and nothing more is heard of it', async () => {
    const site = await startRunner()
    const attempt = await scatter(site)
    site.runner.send([{ type: 'forget', attempt }])
    await expect.poll(() => readdirSync(site.folder.work)).toEqual([])
    expect([site.survivors(), site.events]).toEqual([[], ['up', `started ${attempt}`]])
  })

  test.each([
    ['SIGTERM', 'the worker was stopped'],
    ['SIGKILL', 'the worker died while the task ran'],
  ] as const)('after %s to the worker, which is a fault with its logs', async (signal, reason) => {
    const site = await startRunner()
    const attempt = await scatter(site)
    site.signalWorker(signal)
    const outcome = await site.ended(attempt)
    expect(outcome).toMatchObject({ result: 'fault', reason, ranMs: expect.any(Number) })
    expect([site.text(outcome.stdout), site.survivors()]).toEqual(['scattered\n', []])
    await expect.poll(() => site.events).toContain(`up ${attempt}`)
  })

  test.each(['alive', 'killed'])('after endLocalWorker, with the worker %s', async (worker) => {
    const site = await startRunner()
    await scatter(site)
    await site.runner.stop()
    if (worker === 'killed') site.signalWorker('SIGKILL')
    await endLocalWorker(site.folder)
    expect([site.survivors(), site.worker()]).toEqual([[], undefined])
  })
})

test("a process with a recorded pid but another start is a stranger's", async () => {
  const pid = startStranger('/')
  await endProcess({ pid, start: 'earlier' })
  expect(identify(pid)).toBeDefined()
})
