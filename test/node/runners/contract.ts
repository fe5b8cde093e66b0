/** What every runner promises, be it local, remote or a batch system. A test launches its tasks together, as a queue is slow. */
import { closeSync, constants, existsSync, mkdirSync, openSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { LIMITS } from '../../../protocols/limits.ts'
import { SHORT_PEAK } from './gnu-time.ts'
import { newAttempt, PLAIN_LAUNCH, type TestRunner } from './test-runner.ts'

/** Text that a shell, or one of the batch systems, would act on. */
const HOSTILE = [
  '$(touch "$OUT/ran")',
  "'; touch $OUT/ran; '",
  '\n#$ -h\n#SBATCH --hold\n',
  'a=b',
  '',
  '*',
  '\\',
  '%j é',
]

/** A line of shell that holds a task until `open`. */
export const GATE = 'until [ -e "$OUT/gate" ]; do sleep 0.2; done'
export const open = (site: TestRunner) => writeFileSync(join(site.scratch, 'gate'), '')

export function keepsTheRunnerContract(startRunner: () => Promise<TestRunner>) {
  test("a task's usage is measured, and a secret reaches it but not its log", async () => {
    const site = await startRunner()
    const key = "it's $(a)\nkey"
    const outcome = await site.run({
      script: `printf %s "$KEY" > out; printf '<%s>it' "$KEY"; ${SHORT_PEAK}`,
      env: { KEY: key },
      secrets: { names: ['KEY'], home: 'home', placement: 1 },
    })
    expect([site.files(outcome), site.text(outcome.stdout)]).toEqual([{ out: key }, `<${'*'.repeat(key.length)}>it`])
    expect(outcome.usage.cpuSeconds).toBeGreaterThan(0.005)
    expect(outcome.usage.peakMemoryMiB).toBeGreaterThan(200)
    expect(outcome.usage.peakMemoryMiB).toBeLessThan(220)
  })

  test('a task gets its arguments, variables and inputs as they are, and its outputs and logs come back', async () => {
    const site = await startRunner()
    const workdir = join(site.scratch, "in 'place'")
    mkdirSync(workdir)
    const [argued, varied, staged, chosen, inPlace, verbose, short] = await Promise.all([
      site.run({ command: ['printf', '<%s>', ...HOSTILE] }),
      site.run({ script: 'printf %s "$TEXT"; cat; ls -A "$HOME" "$TMPDIR" >/dev/null', env: { TEXT: HOSTILE.join() } }),
      site.run({
        command: ['./bin/a=b'],
        inputs: [
          site.input(
            'bin/a=b',
            '#!/bin/sh\necho more >> data/in; mkdir d; echo new > d/out; chmod 604 d/out; ln -s out d/link; mkdir -m 710 d/empty',
            true,
          ),
          site.input('data/in', 'some\n'),
        ],
      }),
      site.run({
        script: '\uFEFF#!/bin/bash\r\necho "$((2**3))" > a.csv; touch b\r\necho oops >&2\r\n',
        outputs: ['*.csv'],
      }),
      site.run({ script: 'pwd', workdir }),
      site.run({ script: `echo first; head -c ${2 * LIMITS.logHalfBytes} /dev/zero; echo last` }),
      site.run({ script: 'touch "$TMPDIR/t" && echo "$TMPDIR"' }),
    ])
    expect(argued).toMatchObject({ result: 'succeeded', exitCode: 0, ranMs: expect.any(Number) })
    expect(site.text(argued.stdout)).toBe(HOSTILE.map((text) => `<${text}>`).join(''))
    expect([varied.result, site.text(varied.stdout)]).toEqual(['succeeded', HOSTILE.join()])
    expect(existsSync(join(site.scratch, 'ran'))).toBe(false)
    expect(site.files(staged)).toEqual({ 'data/in': 'some\nmore\n', 'd/out': 'new\n' })
    expect(staged.outputs.find(({ path }) => path === 'd/out').mode).toBe(0o604)
    expect(staged.foldersAndLinks.toSorted((a, b) => a.path.localeCompare(b.path))).toMatchObject([
      { path: 'd/' },
      { path: 'd/empty/', mode: 0o710 },
      { path: 'd/link', link: 'out' },
    ])
    expect([site.files(chosen), chosen.stdout, site.text(chosen.stderr)]).toEqual([
      { 'a.csv': '8\n' },
      undefined,
      'oops\n',
    ])
    expect([site.text(inPlace.stdout), inPlace.outputs]).toEqual([`${workdir}\n`, undefined])
    expect(verbose.stdout.content.sizeBytes).toBe(2 * LIMITS.logHalfBytes + 'first\nlast\n'.length)
    expect(site.text(short.stdout)).toMatch(/^.{1,24}\n$/)
    expect(site.text(verbose.stdout).replaceAll('\0', '')).toBe('first\nlast\n')
  })

  test("a failure tells its true cause, and whether it is the task's or the site's", async () => {
    const site = await startRunner()
    const lost = { ...site.input('in', 'x'), sha256: '0'.repeat(64) }
    const outcomes = await Promise.all([
      // Grid Engine would run a job again after the first, and park it after the second.
      site.run({ script: 'echo ran >> "$OUT/runs"; exit 99' }),
      site.run({ script: 'touch kept; exit 100' }),
      site.run({ script: 'kill -KILL $$' }),
      site.run({ script: 'trap "" TERM; sleep 1000', timeSeconds: 5 }),
      site.run({ command: ['no-such-program'] }),
      site.run({ command: ['./data'], inputs: [site.input('data', '')] }),
      site.run({ command: ['true'], workdir: '/no/such/folder' }),
      site.run({ command: ['true'], outputs: ['*.bin'] }),
      site.run({ command: ['true'], inputs: [lost] }),
      site.run({ command: ['ln', '-s', '/etc/passwd', 'link'] }),
      site.run({ script: 'head -c 2M /dev/zero; sleep 1000', resources: { ...PLAIN_LAUNCH.resources, diskMiB: 1 } }),
    ])
    expect(outcomes.map(({ result, exitCode, reason }) => `${result} ${exitCode} ${reason}`)).toEqual(
      [
        /^failed 99 exit code 99$/,
        /^failed 100 exit code 100$/,
        /^failed .*signal SIGKILL$/,
        /^failed undefined time limit of 5s reached$/,
        /^failed 127 cannot start no-such-program: no such program/,
        /^failed 126 cannot start .\/data: it has no run bit/,
        /^failed 126 cannot start true: the workdir \/no\/such\/folder is not a folder/,
        /^failed 0 outputs: "\*.bin" matches no/,
        /^fault undefined (cannot stage an input: in|its worker cannot fetch the inputs)/,
        /^failed 0 outputs: the link link points to \/etc\/passwd, which is not among the outputs/,
        /^failed undefined (disk|log) limit of 1 MiB reached/,
      ].map((pattern) => expect.stringMatching(pattern)),
    )
    expect([site.lines('runs'), site.files(outcomes[1])]).toEqual([['ran'], { kept: '' }])
  })

  test('a running task shows its log, is not withdrawn, and is ended by a kill or by being forgotten', async () => {
    const site = await startRunner()
    const holder = (name: string) =>
      `touch partial; echo hello; mkfifo "$OUT/${name}"; exec 3<> "$OUT/${name}"; echo >> "$OUT/up"; sleep 1000`
    const [killed, forgotten] = ['killed', 'forgotten'].map((name) => site.launch({ script: holder(name) }))
    const [kept, unknown] = [site.launch({ script: GATE }), newAttempt()]
    await expect.poll(() => site.events).toEqual(expect.arrayContaining([killed, kept].map((id) => `started ${id}`)))
    await expect.poll(() => site.lines('up')).toHaveLength(2)
    await expect.poll(() => site.readLog(killed, 'stdout', 2)).toEqual({ offset: 2, base64: btoa('llo\n') })

    site.send([
      { type: 'withdraw', attempt: kept },
      { type: 'kill', attempt: killed },
      { type: 'kill', attempt: unknown },
      { type: 'forget', attempt: forgotten },
    ])
    const outcome = await site.ended(killed)
    expect([outcome.result, site.files(outcome), site.text(outcome.stdout)]).toEqual([
      'cancelled',
      { partial: '' },
      'hello\n',
    ])
    expect(await site.ended(unknown)).toEqual({ result: 'cancelled' })
    for (const name of ['killed', 'forgotten'])
      await expect.poll(() => isHeldOpen(join(site.scratch, name))).toBe(false)
    open(site)
    expect(await site.ended(kept)).toMatchObject({ result: 'succeeded' })
    expect(site.outcomes.has(forgotten)).toBe(false)
  })

  test('tasks outlive their node, run once however often they are sent, and are held until forgotten', async () => {
    const site = await startRunner()
    const launches = ['early', 'late'].map((name) => ({
      attempt: newAttempt(),
      script: `echo ${name} >> "$OUT/runs"; ${name === 'late' ? GATE : ''}\necho ${name} > out`,
    }))
    const [early, late] = launches.map((launch) => site.launch(launch))
    const before = await site.ended(early)
    await expect.poll(() => site.lines('runs')).toHaveLength(2)
    await site.runner.stop()
    site.outcomes.clear()
    open(site)

    await site.start()
    for (const launch of launches) site.launch(launch)
    expect(
      site.events
        .findLast((event) => event.startsWith('up'))
        ?.split(' ')
        .sort(),
    ).toEqual([early, late, 'up'].sort())
    expect(await site.ended(early)).toEqual(before)
    expect(site.files(await site.ended(late))).toEqual({ out: 'late\n' })

    site.send([{ type: 'forget', attempt: early }])
    await site.readLog(late, 'stdout', 0)
    site.events.length = 0
    site.runner.reconnect()
    await expect.poll(() => site.events).toEqual(['down', `up ${late}`, `ended ${late}`])
    expect(site.lines('runs').sort()).toEqual(['early', 'late'])
  })
}

/** Whether any process still has this named pipe open. Process ids would not do: a cluster has its own. */
function isHeldOpen(pipe: string) {
  try {
    closeSync(openSync(pipe, constants.O_WRONLY | constants.O_NONBLOCK))
    return true
  } catch {
    return false
  }
}
