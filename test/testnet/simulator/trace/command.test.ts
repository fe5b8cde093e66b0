import { readFileSync } from 'node:fs'
import { parse } from 'csv-parse/sync'
import { expect, test } from 'vitest'
import { peerbatch } from '../../../support/testnet.ts'
import { lopsidedLog, row, saveLog } from '../../traces/logs.ts'

const trace = (...args: string[]) => peerbatch(['simulate', 'trace', ...args])

/** On four CPUs, the second job waits for the first, and the third fits in the gap only by backfilling. */
const BACKFILL_LOG = [
  row({ id: 1, submit: 1_000, cpus: 3, run: 100 }),
  row({ id: 2, submit: 1_010, cpus: 4, run: 100 }),
  row({ id: 3, submit: 1_020, cpus: 1, run: 5 }),
  row({ id: 4, run: -1 }),
]

test('the metrics of a schedule that can be worked out on paper', async () => {
  const args = [saveLog(BACKFILL_LOG), '--sites', '4', '--scenario', 'ind', '--json']
  const [easy, fcfs] = await Promise.all([trace(...args), trace(...args, '--queue', 'fcfs')])
  expect(JSON.parse(easy.stdout)).toMatchObject({
    jobs: 3,
    completed: 3,
    skipped: 1,
    skippedByCause: { noRunTime: 1 },
    meanWaitSeconds: expect.closeTo(30, 0),
    p50WaitSeconds: expect.closeTo(0, 0),
    p95WaitSeconds: expect.closeTo(90, 0),
    meanResponseSeconds: expect.closeTo((100 + 190 + 5) / 3, 0),
    meanBoundedSlowdown: expect.closeTo((1 + 1.9 + 1) / 3),
    utilization: expect.closeTo(705 / 800),
    messagesPerJob: 0,
  })
  expect(JSON.parse(fcfs.stdout).meanWaitSeconds).toBeCloseTo((90 + 180) / 3, 0)
})

test("the CSV keeps the log's times, and gives the printed metrics again", async () => {
  const log = saveLog(lopsidedLog(1_700_000_000))
  const { stdout } = await trace(log, '--sites', '3x4', '--schedule', `${log}.csv`, '--json')
  const printed = JSON.parse(stdout)
  const csv = readFileSync(`${log}.csv`, 'utf8')
  const jobs = parse<Record<string, number>>(csv, { columns: true, cast: true })
  const mean = (of: (job: Record<string, number>) => number) => jobs.reduce((sum, job) => sum + of(job), 0) / 60

  expect(csv).toMatch(/^id,home,site,cpus,submit,start,end\n1,2,\d,1,1700000000,.*\n2,1,\d,2,1700000040\.25,/)
  expect(new Set(jobs.map(({ site }) => site))).toEqual(new Set([1, 2, 3]))
  expect(printed).toMatchObject({
    scenario: 'dec-p',
    completed: 60,
    meanWaitSeconds: expect.closeTo(
      mean(({ submit, start }) => start - submit),
      5,
    ),
    meanResponseSeconds: expect.closeTo(
      mean(({ submit, end }) => end - submit),
      5,
    ),
  })
  expect(printed.messagesPerJob).toBeGreaterThan(0)
  expect(printed.allMessagesPerJob).toBeGreaterThan(printed.messagesPerJob)
})

test('each site is told its waits alone and federated, and what it lent and borrowed', async () => {
  // The second job finds its home full and takes the other site, whose own job must then wait half an hour.
  const log = saveLog([
    row({ id: 1, submit: 0, cpus: 2, run: 7_200, home: 1 }),
    row({ id: 2, submit: 0, cpus: 2, run: 3_600, home: 1 }),
    row({ id: 3, submit: 1_800, cpus: 1, run: 60, home: 2 }),
  ])
  const args = [log, '--sites', '2x2', '--scenario', 'central-home']
  const [json, text] = await Promise.all([trace(...args, '--json'), trace(...args)])
  expect(JSON.parse(json.stdout)).toMatchObject({
    p99WaitSeconds: 1_800,
    maxWaitSeconds: 1_800,
    shareAway: 1 / 3,
    bySite: [
      { aloneMeanWaitSeconds: 3_600, aloneMaxWaitSeconds: 7_200, meanWaitSeconds: 0, borrowedCpuHours: 2 },
      { aloneMeanWaitSeconds: 0, meanWaitSeconds: 1_800, maxWaitSeconds: 1_800, lentCpuHours: 2 },
    ],
  })
  expect(text.stdout).toMatch(/^run away from home +33\.3%$/m)
  expect(text.stdout).toMatch(/^2 +2 +0\.0 s +1,800 s +0\.0 s +1,800 s +2\.0 +0\.0$/m)
  expect(text.stdout).toContain('fall at 1 of the 2 sites and rise at 1, most at site 2, by 1,800 s on average.')
})

test('a job too wide for its home never runs there, and the user is told', async () => {
  const log = saveLog([row({ id: 1, cpus: 2, home: 1 }), row({ id: 2, cpus: 8, home: 1 }), row({ cpus: 9 })])
  const { code, stdout, stderr } = await trace(log, '--sites', '2,8', '--scenario', 'ind', '--schedule', `${log}.csv`)
  expect(code).toBe(0)
  expect(stdout).toContain('2 jobs on 2 sites with 10 CPUs; skipped 1 row (1 wider than every site)')
  expect(stdout).toMatch(/^completed +1$/m)
  expect(stderr).toContain('1 job that never ran')
  expect(readFileSync(`${log}.csv`, 'utf8')).toContain('\n2,1,,8,0,,\n')
})

test('a bad log or flag exits with 2 and prints no result', async () => {
  const log = saveLog([row(), 'two 0 -1 100 1'])
  const [badLog, badFlag] = await Promise.all([
    trace(log, '--sites', '4', '--json'),
    trace(log, '--sites', '4', '--stale', '30'),
  ])
  expect(badLog).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(`error: ${log}:2: field 1`) })
  expect(badFlag).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(/--stale.*ambiguous/) })
})
