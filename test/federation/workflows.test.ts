import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { peerbatch } from '../node/app/cli/in-process.ts'
import { sha256, sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [1, 2] })
const home = federation.site(1)

const cli = (command: string, ...args: string[]) =>
  peerbatch(process.cwd(), command, '--dir', federation.testnet.sites[0].dir, ...args)

test('a workflow that failed is read, retried, fetched and deleted by its steps', async () => {
  const [file, mended, to] = ['job.yaml', 'mended', 'results'].map((name) => federation.scratch(name))
  writeFileSync(
    file,
    `resources: { time: 1m }
repeat: { steps: [sum], rounds: 2 }
steps:
  fit:
    array: 1-3
    script: test $PEERBATCH_TASK_INDEX != 2 -o -e ${mended} && echo fit$PEERBATCH_TASK_INDEX > n
  copy:
    array: 1-3
    needs: [{ step: fit, taskByTask: true }]
    placement: { sites: [site-2] }
    script: cat fit/*/n > m
  sum:
    needs: [copy]
    command: [sh, -c, "echo round {round}; cat copy/*/m sum/0/all > all; true"]
`,
  )
  const plan = JSON.parse((await cli('plan', '--json', file)).stdout)
  expect(plan).toMatchObject({ taskCount: 8, criticalPath: ['fit', 'copy', 'sum, round 1', 'sum, round 2'] })
  expect(plan.choices).toMatchObject([{ instances: null, finishSeconds: 300 }])

  const jobId = (await cli('submit', file)).stdout.trim()
  const later = (await cli('submit', '--after', jobId, '--', 'true')).stdout.trim()
  expect(await cli('wait', jobId)).toMatchObject({ status: 1, stderr: expect.stringContaining('--step fit --task 2') })
  expect((await cli('status', jobId)).stdout).toMatch(/^sum +cancelled +1\/2 +2 cancelled +it needs copy/m)
  expect((await cli('tasks', jobId, '--state', 'cancelled')).stdout).toMatch(
    /^copy\/2 .*its task in fit, which failed/m,
  )
  expect(await cli('wait', later)).toMatchObject({ status: 1, stderr: expect.stringContaining('that job failed') })

  writeFileSync(mended, '')
  for (const job of [jobId, later]) expect(await cli('retry', job)).toMatchObject({ status: 0 })
  expect(await cli('wait', later)).toMatchObject({ status: 0 })
  const first = await home.client.call('job.tasks', { jobId, limit: 5 })
  const rest = await home.client.call('job.tasks', { jobId, cursor: first.nextCursor })
  expect([...first.tasks, ...rest.tasks].map(({ step, index, attempts }) => `${step}${index}x${attempts}`).join()).toBe(
    'fit1x1,fit2x2,fit3x1,copy1x1,copy2x1,copy3x1,sum0x1,sum0x1',
  )
  expect((await cli('logs', jobId, '--step', 'sum')).stdout).toBe('round 2\n')
  expect((await cli('logs', jobId, '--step', 'sum', '--round', '1')).stdout).toBe('round 1\n')
  expect((await cli('logs', jobId, '--task', 'sum.1/0')).stdout).toBe('round 1\n')
  expect((await cli('explain', jobId)).stdout).toContain('sum, round 2: ready, with 1 task and 4 files')

  await cli('fetch', jobId, '--to', to)
  const once = 'fit1\nfit2\nfit3\n'
  const fetched = ['copy/2/m', 'sum.1/0/all', 'sum/0/all'].map((path) => readFileSync(join(to, path), 'utf8'))
  expect(fetched).toEqual(['fit2\n', once, once + once])
  await cli('delete', jobId)
  await expect.poll(() => existsSync(home.blobPath(sha256(once)))).toBe(false)
})
