import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { homePathsOf } from '../../../../node/app/service/submission/home-paths.ts'
import { JobSpec } from '../../../../protocols/job-spec.ts'
import { scratchFolder } from '../../runners/test-runner.ts'

function pathsOf(written, { user = 'owner', paths = [] } = {}) {
  const site = { config: { name: 'lab', isolation: { paths } }, storage: { users: { accountOf: () => undefined } } }
  const spec = JobSpec.parse(written)
  return homePathsOf(site, user, spec, spec)
}

test("a path of the home's is found wherever a job can name it", async () => {
  const file = join(scratchFolder(), 'data')
  writeFileSync(file, '')
  const specs = [
    { command: [file] },
    { command: ['tool', `--input=${file}`] },
    { command: ['cc', `-I${file}`] },
    { command: ['sh', '-c', `wc<${file}|sort`] },
    { command: ['python3', '-c', `open(r"${file}")`] },
    { command: ['curl', `file://${file}`] },
    { script: `#!${file}\n` },
    { script: `cat /dev/null "${file}"` },
    { script: 'tool', env: { PATH: `/usr/bin:${file}` } },
    { command: ['cat', '{f}'], sweep: { f: ['here', file] } },
    { command: ['cat', '{f}'], sweep: [{ f: 'here' }, { f: file }] },
  ]
  for (const spec of specs) expect(await pathsOf(spec), JSON.stringify(spec)).toMatchObject({ homePath: file })
  expect(await pathsOf({ command: ['touch', `${file}.d/new/{index}`], array: '3-4' })).toMatchObject({
    homePath: `${file}.d/new/3`,
  })
  expect(await pathsOf({ steps: { a: { script: 'true' }, b: { command: ['cat', file] } } })).toMatchObject({
    homePathsOfSteps: [['b', file]],
  })
})

test.each([
  '/bin/sh -c /usr/bin/env > /dev/null 2> /dev/stderr < /proc/cpuinfo',
  'cd /tmp; sort > /tmp/scratch-of-a-task; wc /tmp/scratch-of-a-task; touch /tmp/$$ /tmp/work.$$ /dev/shm/no-such-file; ls / /etc/hosts',
  'sed s/var/run/ "$DIR"/var/log $HOME/var/log ./var/log; curl https://var/log; expr 4 / 2',
  'cat /no-such-top/data /mnt/only-at-a-peer/data',
  '# once read /var/log\ntrue',
])('this travels: %s', async (script) => {
  expect(await pathsOf({ script })).toEqual({})
})

test.each([
  ['echo 1 > /tmp/result-of-a-task-{index}', '/tmp/result-of-a-task-1'],
  ['mkdir -p /tmp/results-of-tasks; echo 1 > /tmp/results-of-tasks/{index}', '/tmp/results-of-tasks/1'],
  ['cat /etc/shells', '/etc/shells'],
])('this would not do the same in a sandbox: %s', async (text, homePath) => {
  expect(await pathsOf({ command: ['sh', '-c', text], array: '1-2' })).toMatchObject({ homePath })
})

test("the user's word on sites wins", async () => {
  for (const placement of [{ sites: 'any' }, { sites: ['lab', 'hpc'] }, { excludeSites: ['lab'] }]) {
    expect(await pathsOf({ command: ['ls', scratchFolder()], placement })).toEqual({})
  }
})

test("a sandboxed user learns nothing of the home's files", async () => {
  const dir = scratchFolder()
  expect(await pathsOf({ command: ['ls', dir] }, { user: 'ada' })).toEqual({})
  const shown = await pathsOf({ command: ['ls', `${dir}/absent`] }, { user: 'ada', paths: [dir] })
  expect(shown.homePath).toBe(`${dir}/absent`)
})
