import { expect, test } from 'vitest'
import { RetryPages } from '../../../../node/app/service/retry-pages.ts'
import { FAILS, federation, HOUR, SECOND } from '../../../support/federation.ts'
import { follows, step, workflows } from '../../../support/workflows.ts'

/** As the job service does it, with the simulated disk for a database. Returns how many pages there were. */
function retryInPages({ sites: [home], runFor }, id: string, betweenMs: number): number {
  const stored = () => home.disk.job(id)
  const part = (partId: string) => [stored(), ...stored().stages].find(({ progress }) => progress.id === partId)
  const queries = {
    stages: () => stored().stages.map(({ progress }) => progress),
    stageInputs: (stage: string) => part(stage).inputs,
    tasksFrom: (partId: string, from: number, wanted: string, limit: number) =>
      part(partId)
        .tasks.filter(({ task, state }) => task >= from && state === wanted)
        .sort((a, b) => a.task - b.task)
        .slice(0, limit),
  }
  const pages = new RetryPages(queries, stored().progress, 4)
  let count = 0
  for (; !pages.isDone; count++) {
    home.dispatch({ type: 'retry', job: pages.next(stored().record, stored().progress), continues: count > 0 })
    runFor(betweenMs)
  }
  runFor(HOUR)
  return count
}

test.for([0, HOUR])('each task runs once more, even if it fails again in the %i ms between pages', (betweenMs) => {
  const net = federation([2], { behave: () => FAILS })
  const job = net.submit(SECOND, { array: '1-10', retries: 0 })
  net.runFor(HOUR)
  expect(retryInPages(net, job.id, betweenMs)).toBe(3)
  expect(job.runs()).toHaveLength(20)
  expect(job.progress().counts).toMatchObject({ failed: 10, pending: 0 })
  expect(job.history().filter((line) => /retr(y|ied)/i.test(line) && !/fail(ed|s) at/.test(line))).toEqual([
    expect.stringContaining('10 '),
  ])
})

test.for([0, HOUR])('steps that follow failed tasks run too, with %i ms between pages', (betweenMs) => {
  const net = workflows([2])
  for (let index = 2; index <= 10; index++) net.failing.add(`fit/${index}`)
  const job = net.start(
    {
      sum: step(SECOND, { needs: ['plot'] }),
      plot: step(SECOND, { array: '1-10', ...follows('fit') }),
      fit: step(SECOND, { array: '1-10' }),
    },
    { retries: 0 },
  )
  net.runFor(HOUR)
  net.failing.clear()
  expect(retryInPages(net, job.id, betweenMs)).toBeGreaterThan(4)
  expect(job.progress().counts).toMatchObject({ succeeded: 21, failed: 0, cancelled: 0 })
  expect(net.started()).toHaveLength(21 + 9)
})
