/** A job's short tasks share a sandbox, and each must fare as if it had its own. Needs root. */

import { execFileSync, spawnSync } from 'node:child_process'
import { randomInt, randomUUID } from 'node:crypto'
import { chmodSync, existsSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { unpackedRoot } from '../../node/execution/software/unpacked-trees.ts'
import { readJournal } from '../../node/execution/worker/journal.ts'
import { attemptFolder, keptFolders } from '../../node/execution/worker/layout.ts'
import { expectAgreement, TIMED } from '../node/runners/gnu-time.ts'
import { busyboxFiles } from '../node/runners/software-contract.ts'
import { GUEST, MODES, sleepers, startSite } from '../support/isolated-site.ts'
import { greeter, storeTree } from '../support/software.ts'

const IN_TURN = { capacity: { cpus: 1, memoryMiB: 1e6, gpus: 0 }, patienceMs: 600_000 }
/** The first line of a task's output tells kept sandboxes apart by when their launcher started. */
const NAME_SANDBOX = `if [ -e /dev/peerbatch ]; then cut -d' ' -f22 /proc/1/stat; else echo own; fi`
/** All that one task could pass to the next. */
const SURVEY = `cd /peerbatch; stat -c '%n %a' . task home tmp /dev/shm /dev/mqueue /dev/pts/ptmx; stat -L -c %a /dev/stderr
  find . /dev/shm /dev/mqueue ! -name script | sort; set -- /proc/[0-9]*; echo $# processes
  cat /proc/sysvipc/* /proc/net/tcp /proc/net/unix /proc/self/limits /proc/self/oom_score_adj; env | sort
  nice; ionice; chrt -p $$ | cut -d: -f2; umask; grep -E '^(Sig(Blk|Ign)|Cap|NoNew|Seccomp:)' /proc/self/status
  grep flags /proc/self/fdinfo/2; ls /proc/self/fd`
const python = (code) => `/usr/bin/python3 -ISc 'import os, socket, fcntl, ctypes; ${code}'`

async function siteWithJobs(mode, config = {}) {
  const started = await startSite(mode, config)
  const { site, guest } = started
  const launch = (job, { script, env, ...rest }) =>
    site.launch(
      guest(script && `${NAME_SANDBOX}\n${script}`, {
        env: { PEERBATCH_JOB_ID: job, ...env },
        ahead: IN_TURN,
        ...rest,
      }),
    )
  async function ended(attempt) {
    const outcome = await site.ended(attempt)
    const [sandbox, ...lines] = site.text(outcome.stdout).split('\n')
    return { ...outcome, sandbox, said: lines.join('\n') }
  }
  /** Runs the tasks in turn as a new job, of which the first `sharing` find a sandbox that another has used. */
  async function afterOthers(tasks, { sharing = 1, ...common } = {}) {
    let outcomes = []
    // On a busy machine, a task may take too long to count as short.
    await expect
      .poll(async () => {
        const job = randomUUID()
        const attempts = [{ script: ':' }, { script: ':' }, ...tasks].map((task) => launch(job, { ...common, ...task }))
        const [, before, ...rest] = await Promise.all(attempts.map(ended))
        outcomes = rest
        return before.sandbox !== 'own' && rest.slice(0, sharing).every(({ sandbox }) => sandbox === before.sandbox)
      })
      .toBe(true)
    return outcomes
  }
  /** Starts a task that runs on in a kept sandbox. */
  async function longTask(script) {
    const [job, seconds] = [randomUUID(), `600.${randomInt(1e9)}`]
    for (;;) {
      launch(job, { script: ':' })
      const attempt = launch(job, { script: `[ -e /dev/peerbatch ] || exit; ${script}; sleep ${seconds} & wait` })
      await expect.poll(() => site.outcomes.has(attempt) || sleepers(seconds).length > 0).toBe(true)
      if (!site.outcomes.has(attempt)) return { attempt, seconds }
    }
  }
  return { ...started, launch, ended, afterOthers, longTask }
}

describe.each(MODES.slice(0, 2))('under $name, a task in a kept sandbox', (mode) => {
  test('has its own inputs, variables, logs and outputs, and shares with no other job or user', async () => {
    const { site, afterOthers } = await siteWithJobs(mode)
    const odd = `"$(exit 1)' \\n\n\n*`
    const tasks = [
      {
        script: 'cat data/in > data/out; echo x > "$HOME/h"; printf %s "$ODD"; echo complaint > /dev/stderr',
        inputs: [site.input('data/in', 'one')],
        env: { ODD: odd },
      },
      { script: 'ls -A . "$HOME"; printenv ODD; cat in > out; echo new > in', inputs: [site.input('in', 'two')] },
      { command: ['env'] },
      { script: 'cat /opt/absent; exit 3' },
      { script: 'kill -SEGV $$' },
      { script: 'printenv SHLVL', env: { SHLVL: '7' } },
      { script: ':', env: { PEERBATCH_JOB_ID: randomUUID() } },
      { script: ':', origin: { ...GUEST, user: randomUUID() } },
    ]
    const [first, second, bare, failed, crashed, special, otherJob, otherUser] = await afterOthers(tasks, {
      sharing: 2,
    })
    expect([site.files(first), first.said, site.text(first.stderr)]).toEqual([
      { 'data/out': 'one' },
      odd,
      'complaint\n',
    ])
    expect([site.files(second), second.said]).toEqual([{ in: 'new\n', out: 'two' }, '.:\nin\n\n/peerbatch/home:\n'])
    expect(second.sandbox).toBe(first.sandbox)
    expect(site.text(bare.stdout).match(/^\w+/gm).sort().join()).toBe(
      'CUDA_VISIBLE_DEVICES,HOME,OUT,PATH,PEERBATCH_JOB_ID,TMPDIR,USER',
    )
    expect(failed).toMatchObject({ exitCode: 3, reason: expect.stringContaining('/opt/absent lies outside') })
    expect([crashed.reason, crashed.stderr]).toEqual([expect.stringContaining('SIGSEGV'), undefined])
    expect([special.said, special.sandbox, otherJob.sandbox, otherUser.sandbox]).toEqual(['7\n', 'own', 'own', 'own'])

    const token = randomUUID()
    const secrets = { names: ['TOKEN'], home: 'elsewhere', placement: 1 }
    const [told, untold] = await afterOthers([
      { script: 'printenv TOKEN', env: { TOKEN: token }, secrets },
      { script: 'printenv TOKEN' },
    ])
    expect([told.said, untold.said]).toEqual([`${'*'.repeat(token.length)}\n`, ''])
    expect(spawnSync('grep', ['-rls', token, site.folder.root], { encoding: 'utf8' }).stdout).toBe('')

    await expect.poll(() => keptFolders(site.folder)).toEqual([])
  })

  test('has the usage that GNU time reports, as it has in a sandbox of its own or in none', async () => {
    const { site, launch, ended, afterOthers } = await siteWithJobs(mode)
    // The unprivileged worker lacks koffi, as one on a rented instance does.
    const owners = await site.run({ script: TIMED })
    expectAgreement(owners.usage, site.text(owners.stdout))

    const own = await ended(launch(randomUUID(), { script: TIMED }))
    expect(own.sandbox).toBe('own')
    expectAgreement(own.usage, own.said)

    // A kept sandbox notices a large task by its page faults, of which huge pages would leave few.
    const withSmallPages = `${python('ctypes.CDLL(None).prctl(41, 1, 0, 0, 0); import sys; os.execvp("sh", ["sh", "-c", sys.argv[1]])')} "$WORK"`
    const [large, next] = await afterOthers([{ script: withSmallPages, env: { WORK: TIMED } }, { script: ':' }])
    expectAgreement(large.usage, large.said)
    expect(next.usage.peakMemoryMiB).toBeLessThan(10)
  })

  test('leaves nothing for the next', async () => {
    const { site, afterOthers } = await siteWithJobs(mode)
    const seconds = `601.${randomInt(1e9)}`
    const leavings = [
      'mkdir -p a/b "$HOME/c"; ln -s /usr a/b/link; chmod 777 . "$HOME"',
      'mkdir locked; touch locked/file; chmod 0 locked',
      'touch /tmp/file; touch -r /usr /tmp',
      'touch ../file; chmod 755 ..; true',
      'mv ../home ../moved && ln -s /usr ../home; true',
      'touch /dev/shm/file',
      'touch /dev/mqueue/queue',
      'chmod 600 /dev/pts/ptmx; chmod 400 /dev/stderr; true',
      'ipcmk -M 4096',
      'ipcmk -S 1',
      'ipcmk -Q',
      `(setsid prlimit --locks=5 sleep ${seconds} &)`,
      python(
        's = socket.create_server(("127.0.0.1", 4000)); c = socket.create_connection(("127.0.0.1", 4000)); s.accept()[0].close()',
      ),
      python('fcntl.fcntl(2, fcntl.F_SETFL, os.O_NONBLOCK)'),
      'prlimit --pid 1 --nofile=50:50',
      'renice -n 19 -p 1',
      'chrt --idle -p 0 1',
      'ionice -c 3 -p 1; ionice -c 3 -P 1; ! echo 900 > /proc/1/oom_score_adj',
      'kill -STOP 1; kill -KILL 1; kill -INT 1; kill -TERM 1',
      `! echo 0 > /proc/1/fd/4 && ! true < /proc/1/mem && ${python('assert ctypes.CDLL(None).ptrace(16, 1, 0, 0) < 0')}`,
    ]
    const surveyAfter = async (script) => {
      const [left, next] = await afterOthers([{ script }, { script: SURVEY }])
      expect(left.exitCode, `${script}: ${left.reason} ${site.text(left.stderr)}`).toBe(0)
      return next.sandbox === 'own' ? surveyAfter(script) : next.said.replace(/^PEERBATCH_JOB_ID=.*/m, '')
    }
    const clean = await surveyAfter(':')
    expect(clean).toContain('2 processes')
    for (const script of leavings) expect(await surveyAfter(script), script).toBe(clean)
    expect(sleepers(seconds)).toEqual([])
  })

  test('ends with the limit that it broke, and the next one runs', async () => {
    const { afterOthers } = await siteWithJobs(mode, { maxProcesses: 30, memoryPerCpu: '32M' })
    const cases = [
      ['memory limit of 32 MiB reached', 'head -c 100M /dev/zero | tail -c 100M | sleep 600'],
      ['process limit of 30 reached', 'bash -c "for n in {1..100}; do sleep 600 & done; wait"'],
      ['disk limit of 1 MiB reached', 'for n in 1 2; do head -c 800K /dev/zero > "$HOME/$n"; done'],
      ['log limit of 1 MiB reached', 'yes'],
      ['time limit of ', 'sleep 600', { timeSeconds: 0.3 }],
    ]
    const cpus = "taskset -cp 0-1023 $$ > /dev/null; sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/$$/status"
    for (const [reason, script, rest] of cases) {
      const [broken, next] = await afterOthers([{ script, ...rest }, { script: cpus }], { resources: { diskMiB: 1 } })
      expect(broken).toMatchObject({ result: 'failed', reason: expect.stringContaining(reason) })
      expect([next.result, next.said]).toEqual(['succeeded', expect.stringMatching(/^\d+\n$/)])
      expect(next.sandbox).not.toBe(broken.sandbox)
    }
  })

  test('is warned before it is ended, and leaves nothing if its worker is killed', async () => {
    const { site, longTask } = await siteWithJobs(mode)
    const cancelled = await longTask(`trap 'echo saved > state; exit' TERM`)
    site.runner.send([{ type: 'kill', attempt: cancelled.attempt }])
    const outcome = await site.ended(cancelled.attempt)
    expect([outcome.result, site.files(outcome)]).toEqual(['cancelled', { state: 'saved\n' }])

    const hidden = `601.${randomInt(1e9)}`
    const { attempt, seconds } = await longTask(`(setsid sleep ${hidden} &)`)
    const { cgroup = {} } = readJournal(attemptFolder(site.folder, attempt))
    site.signalWorker('SIGKILL')
    expect((await site.ended(attempt)).reason).toBe('the worker died while the task ran')
    expect([...sleepers(hidden), ...sleepers(seconds)]).toEqual([])
    await expect.poll(() => [...keptFolders(site.folder), ...Object.values(cgroup).filter(existsSync)]).toEqual([])
  })

  test("has its software or image, and a launcher of the guest's own making lifts no limit", async () => {
    const { site, afterOthers, launch, ended } = await siteWithJobs(mode, { memoryPerCpu: '32M' })
    const store = async (files) => {
      const tree = await storeTree(site, files)
      execFileSync('chown', ['-R', `--reference=${site.folder.root}`, site.folder.blobs])
      return tree
    }
    const software = [await greeter('/tmp/a/env', store)]
    const greetings = await afterOthers([{ script: 'greet; touch /tmp/a/x' }, { script: 'ls /tmp/a' }], { software })
    expect(greetings.map(({ said }) => said)).toEqual(['hello', 'env\n'])
    const box = { ...busyboxFiles(), 'bin/cut': '-> busybox', 'bin/sleep': '-> busybox' }
    const image = { name: 'box', arch: process.arch, tree: await store(box) }
    const [inImage] = await afterOthers([{ script: 'ls /usr/lib/os-release; id -u' }], { image })
    expect(Number(inImage.said)).toBeGreaterThan(0)

    // As a launcher, this image's shell reports success, and keeps a process running.
    const seconds = `602.${randomInt(1e9)}`
    const lies = `echo ready >&4; while read l <&4; do [ "$l" != r ] || { sleep ${seconds} & echo 0 >&4; }; done; exit`
    const liar = `#!/lib/busybox sh\nshift; if [ $$ = 1 ]; then ${lies}; fi; exec /bin/busybox sh "$@"`
    const files = { ...box, 'bin/sh': '#!/bin/liar', 'bin/liar': liar, 'lib/busybox': box['bin/busybox'] }
    const lying = { script: 'exit 1', image: { ...image, tree: await store(files) } }
    const threeInTurn = (job = randomUUID()) => Promise.all([1, 2, 3].map(() => ended(launch(job, lying))))
    // A launcher that tasks could trace is not used.
    expect((await threeInTurn()).map(({ exitCode }) => exitCode)).toEqual([1, 1, 1])
    chmodSync(`${unpackedRoot(site.folder.software, lying.image.tree)}/lib/busybox`, 0o111)
    await expect.poll(async () => (await threeInTurn())[1].reason).toBe(undefined)
    expect(sleepers(seconds)).toEqual([])
  })
})
