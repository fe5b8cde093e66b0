/** The fault simulator is worth its passing seeds only if it fails when a safety rule is taken out of the core. */

import { execFileSync } from 'node:child_process'
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { CHECKPOINT_PROMISE } from '../../testnet/simulator/faults/checkpoint-promises.ts'
import { CLOUD_PROMISE } from '../../testnet/simulator/faults/cloud-promises.ts'
import { PROMISE } from '../../testnet/simulator/faults/promises.ts'

const SEEDS = 1_000

const BREAKS = [
  {
    rule: 'a host takes each placement number once',
    file: 'src/host/negotiation/assignments.js',
    from: 'hasSeen(guest.record, placement)',
    to: 'guest.placements.has(placement)',
    caughtBy: PROMISE.noRerun,
  },
  {
    rule: 'outputs come home before a task succeeds',
    file: 'src/home/results.js',
    from: 'blobs.length === 0',
    to: 'true',
    caughtBy: PROMISE.outputsAtHome,
  },
  {
    rule: 'a checkpoint counts only once its files are at home',
    file: 'src/home/checkpoints.js',
    from: 'home.isOwn(attempt.host) ||',
    to: 'true ||',
    caughtBy: CHECKPOINT_PROMISE.whole,
  },
  {
    rule: "a stale attempt does not replace a newer one's checkpoint",
    file: 'src/home/checkpoints.js',
    from: 'const { generation = 0 } = attempt;',
    to: 'const generation = Infinity;',
    caughtBy: CHECKPOINT_PROMISE.forward,
    firstSeed: 48,
  },
  {
    rule: 'a host is lost only after lostAfter of silence',
    file: 'src/home/recovery/host-checks.js',
    from: 'if (link.missedChecks > RULES.checksPerLostAfter)',
    to: 'if (link.missedChecks > 2)',
    caughtBy: PROMISE.noRerun,
  },
  {
    rule: 'a full disk does not count against a task',
    file: 'src/home/results.js',
    from: 'outcome.noRoom && !attempt.isRented',
    to: 'false',
    caughtBy: PROMISE.oneResult,
    firstSeed: 22,
  },
  {
    rule: 'a host withdraws only what has not started',
    file: 'src/host/negotiation/rescheduling.js',
    from: 'const waiting = informed.filter((attempt) => host.queue.has(attempt));',
    to: 'const waiting = informed; for (const attempt of informed) host.queue.add(attempt);',
    caughtBy: 'an attempt never goes back',
  },
  {
    rule: 'a step waits for all of a step that it needs',
    file: 'src/home/workflow/open-stages.js',
    from: "phases[number] === 'succeeded'",
    to: "phases[number] !== 'waiting'",
    caughtBy: PROMISE.inOrder,
  },
  {
    rule: 'nothing is sent before it is committed',
    file: 'testnet/simulator/site.js',
    from: "doom?.point === 'while-acting'",
    to: 'doom',
    caughtBy: PROMISE.neverLost,
    firstSeed: 132,
  },
  {
    rule: 'money that is committed cannot be committed again',
    file: 'src/fleet/budget/ledger.js',
    from: ' - total(charges) - ROUNDING_USD',
    to: ' - ROUNDING_USD',
    caughtBy: CLOUD_PROMISE.budget,
  },
  {
    rule: 'an instance that a listing leaves out may yet exist',
    file: 'src/fleet/listing.js',
    from: 'instance.missing.forMs < FLEET_RULES.absenceMs',
    to: 'false',
    caughtBy: CLOUD_PROMISE.noLeak,
  },
  {
    rule: 'a live node terminates an instance whose lease is over',
    file: 'src/fleet/maintenance.js',
    from: 'endExpiredLeases(fleet);',
    to: '',
    caughtBy: CLOUD_PROMISE.budget,
  },
]

test.each(BREAKS)(
  'the checker notices when it is no longer true that $rule',
  ({ file, from, to, caughtBy, firstSeed = 1 }) => {
    const copy = mkdtempSync(join(tmpdir(), 'peerbatch-broken-'))
    onTestFinished(() => rmSync(copy, { recursive: true }))
    cpSync('dist', join(copy, 'dist'), { recursive: true, filter: (path) => !/bundles$|\.d\.ts$/.test(path) })
    cpSync('package.json', join(copy, 'package.json'))
    symlinkSync(resolve('node_modules'), join(copy, 'node_modules'))
    const code = readFileSync(join(copy, 'dist', file), 'utf8')
    expect(code).toContain(from)
    writeFileSync(join(copy, 'dist', file), code.replace(from, to))

    // The search ends at the first seed that shows it. `firstSeed` only shortens it: any stretch of seeds will do.
    const search = `
    import { runFaults } from './dist/testnet/simulator/faults/run.js'
    for (let seed = ${firstSeed}; seed < ${firstSeed + SEEDS}; seed++) {
      try {
        runFaults(seed)
      } catch ({ message }) {
        console.log(message)
        if (message.includes(process.argv[1])) break
      }
    }`
    const args = ['--input-type=module', '--eval', search, caughtBy]
    expect(execFileSync(process.execPath, args, { cwd: copy, encoding: 'utf8' })).toContain(caughtBy)
  },
)
