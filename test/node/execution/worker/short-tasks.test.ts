import { execFileSync } from 'node:child_process'
import {
  existsSync,
  mkdirSync,
  readdirSync,
  rmdirSync,
  statSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs'
import { chmod } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { loadLibc } from '../../../../node/execution/processes/libc.ts'
import { TICK_MS } from '../../../../node/execution/task-files/watched-file.ts'
import { appendJournal, readJournal } from '../../../../node/execution/worker/journal.ts'
import { attemptFolder } from '../../../../node/execution/worker/layout.ts'
import { Spool } from '../../../../node/execution/worker/spool.ts'
import { GATE, open } from '../../runners/contract.ts'
import { newAttempt, scratchFolder, startRunner } from '../../runners/test-runner.ts'

const ahead = (patienceMs = 600_000) => ({ capacity: { cpus: 1, memoryMiB: 0, gpus: 0 }, patienceMs })
const counted = (name) => `echo ${name} >> "$OUT/runs"`

test('launches that are sent ahead start in order once there is room, unless they are ended or wait too long', async () => {
  const site = await startRunner()
  site.launch({ script: `${GATE}; ${counted('first')}` })
  const [, killed, forgotten, last] = ['second', 'killed', 'forgotten', 'last'].map((name) =>
    site.launch({ script: counted(name), ahead: ahead() }),
  )
  const impatient = site.launch({ script: counted('impatient'), ahead: ahead(10) })
  site.runner.send([
    { type: 'kill', attempt: killed },
    { type: 'forget', attempt: forgotten },
  ])
  expect([await site.ended(killed), await site.ended(impatient)]).toEqual([
    { result: 'cancelled' },
    { result: 'released' },
  ])
  open(site)
  await site.ended(last)
  expect(site.lines('runs')).toEqual(['first', 'second', 'last'])
})

test('a launch that still waits is dropped with the link', async () => {
  const site = await startRunner()
  const running = site.launch({ script: GATE })
  site.launch({ script: counted('dropped'), ahead: ahead() })
  await site.runner.readLog(running, 'stdout', 0)
  site.runner.reconnect()
  await expect.poll(() => site.events).toContain(`up ${running}`)
  const next = site.launch({ script: counted('next'), ahead: ahead() })
  open(site)
  await site.ended(next)
  expect(site.lines('runs')).toEqual(['next'])
})

test.runIf(process.platform === 'linux')('both ways to start a process give it the same start in life', async () => {
  expect(await loadLibc()).toBeDefined()
  const site = await startRunner()
  const body = `grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; readlink /proc/self/fd/0
    set -- $(cat /proc/$$/stat); [ $6 = $$ ] && echo leader; grep -c 'file locks  *[0-9]' /proc/self/limits`
  // posix_spawn refuses a script with no #! line.
  const outcomes = await Promise.all(
    [`#!/bin/sh\n${body}`, body].map((text) =>
      site.run({ command: ['./run'], inputs: [site.input('run', text, true)] }),
    ),
  )
  const expected = /^SigBlk:\t0+\nSigIgn:\t0+\n0\n1\n2\n3\n\/dev\/null\nleader\n1\n$/
  for (const { stdout } of outcomes) expect(site.text(stdout)).toMatch(expected)
})

test("a job's shortest tasks reach their own $TMPDIR by one link, which is made anew if it is cleared away", async () => {
  const site = await startRunner()
  const task = { command: ['/bin/sh', '-c', '[ -d "$TMPDIR" ] && echo "$TMPDIR"'], env: { PEERBATCH_JOB_ID: 'job' } }
  async function sharedLink() {
    for (;;) {
      const attempt = site.launch(task)
      const { result, stdout } = await site.ended(attempt)
      expect(result).toBe('succeeded')
      const [link, rest] = site.text(stdout).split(`/${attempt}/`)
      if (rest) return link
    }
  }
  const first = await sharedLink()
  expect(await sharedLink()).toBe(first)
  unlinkSync(first)
  const second = await sharedLink()
  expect(second).not.toBe(first)
  await site.runner.stop()
  await expect.poll(() => existsSync(second)).toBe(false)
})

/** Gives the folders of a task that ran for a moment to the next. */
async function passOn(spool, from, to) {
  spool.remove(from, Promise.resolve({ result: 'succeeded', ranMs: 1 }))
  await new Promise(setImmediate)
  await spool.make(to)
}

/** The first has had its folders from an earlier task. */
async function twoInARow() {
  const site = siteFolder(scratchFolder())
  mkdirSync(site.work)
  const spool = new Spool()
  const [earlier, first, next] = [0, 1, 2].map(() => attemptFolder(site, newAttempt()))
  await spool.make(earlier)
  await passOn(spool, earlier, first)
  return { site, spool, first, next }
}

test('a journal that comes with a used folder says nothing of its new attempt', async () => {
  const { spool, first, next } = await twoInARow()
  appendJournal(first, { mark: 1, outcome: { result: 'succeeded' } })
  await passOn(spool, first, next)
  expect([existsSync(next.journal), readJournal(next)]).toEqual([true, undefined])
  appendJournal(next, { startedAtMs: 2 })
  expect(readJournal(next)).toEqual({ attempt: basename(next.root), startedAtMs: 2 })
})

test('a folder from an earlier worker is not used again, as a process of its task may be left', async () => {
  const { site, spool, next } = await twoInARow()
  const found = attemptFolder(site, newAttempt())
  await new Spool().make(found)
  writeFileSync(found.journal, JSON.stringify({ outcome: { result: 'succeeded' } }))
  await passOn(spool, found, next)
  expect([readJournal(next), existsSync(next.journal)]).toEqual([undefined, false])
  await spool.settle()
})

test('a journal whose only line was cut short counts as started, so that its task does not run twice', async () => {
  const { first } = await twoInARow()
  writeFileSync(first.journal, '\n{"attempt":"')
  expect(readJournal(first)).toBeDefined()
})

test.each([
  ['after 500 tasks', { reuses: true }, 500],
  ['at once where a task may leave a process in it', { reuses: false }, 1],
])('a folder and its journal are removed %s', async (_, options, mostUses) => {
  const site = siteFolder(scratchFolder())
  mkdirSync(site.work)
  const spool = new Spool(options)
  const newFolder = () => attemptFolder(site, newAttempt())
  const slots = [newFolder(), newFolder()]
  for (const folder of slots) await spool.make(folder)
  for (let uses = 0; uses < mostUses; uses++) {
    for (const [at, folder] of slots.entries()) {
      appendJournal(folder, {})
      slots[at] = newFolder()
      await passOn(spool, folder, slots[at])
    }
  }
  await spool.settle()
  expect(slots.map(({ journal }) => existsSync(journal))).toEqual([false, false])
})

test('the outputs of a task in a used folder count, whatever date it gives that folder', async () => {
  const site = await startRunner()
  for (let round = 0; round < 5; round++) {
    const short = site.launch({ command: ['true'] })
    await site.ended(short)
    site.runner.send([{ type: 'forget', attempt: short }])
    await site.runner.readLog(short, 'stdout', 0)
    const { outputs } = await site.run({ script: 'echo 42 > result; cp -pR "$TMPDIR/." .' })
    expect(outputs).toMatchObject([{ path: 'result' }])
  }
})

const LEAVINGS = {
  'a file, and the date of another folder': ({ task, tmp }) => {
    writeFileSync(join(task, 'result'), 'secret')
    execFileSync('touch', ['-r', tmp, task])
  },
  'its logs': ({ stdout }) => writeFileSync(`${stdout}.0`, 'secret'),
  'a file at home': ({ home }) => writeFileSync(join(home, '.netrc'), ''),
  'a folder beside its own': ({ root }) => mkdirSync(join(root, 'other')),
  'a locked folder': ({ tmp }) => chmod(tmp, 0o500),
  'no folder': ({ task }) => rmdirSync(task),
  'a link for a folder': ({ task, tmp }) => {
    rmdirSync(task)
    symlinkSync(tmp, task)
  },
}

test.each(Object.entries(LEAVINGS))('a task gets fresh folders after a short one that left %s', async (_, leave) => {
  const { site, spool, first: earlier, next } = await twoInARow()
  // By now the spool trusts the folders' ctimes.
  await delay(2 * TICK_MS)
  const first = attemptFolder(site, newAttempt())
  await passOn(spool, earlier, first)
  const { mode } = statSync(first.tmp)
  await leave(first)
  await passOn(spool, first, next)
  await spool.settle()
  expect(readdirSync(next.root, { recursive: true }).sort()).toEqual(['home', 'task', 'tmp'])
  expect([statSync(next.tmp).mode, existsSync(first.root)]).toEqual([mode, false])
  expect(statSync(next.task).ino).not.toBe(statSync(next.tmp).ino)
})
