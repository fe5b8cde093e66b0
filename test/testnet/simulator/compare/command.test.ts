import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { measure } from '../../../../testnet/simulator/trace/metrics.ts'
import { replay } from '../../../../testnet/simulator/trace/replay.ts'
import { sum } from '../../../../testnet/statistics.ts'
import { readSwf } from '../../../../testnet/traces/swf.ts'
import { peerbatch } from '../../../support/testnet.ts'
import { lopsidedLog, saveLog } from '../../traces/logs.ts'

const compare = (...args: string[]) => peerbatch(['simulate', 'compare', ...args])

test('each result is the mean of its replays over all the seeds', async () => {
  const log = saveLog(lopsidedLog())
  const { stdout, stderr } = await compare(log, '--sites', '3x4', '--seeds', '4-5', '--stale', '30s', '--json')
  const { results } = JSON.parse(stdout)
  expect(results).toHaveLength(10)
  expect(stderr).toMatch(/\[(\d+)\/\1\]/)

  const sites = [4, 4, 4]
  const { jobs } = await readSwf(log, sites)
  for (const { scenario, policy, meanWaitSeconds, ratioToYardstick, ratioToCentralQueue, sites: bySite } of results) {
    const options = { sites, scenario, policy: policy ?? 'default', backfill: true, staleSeconds: 30 }
    const waits = [4, 5].map((seed) => measure(jobs, sites, replay(jobs, { ...options, seed })).meanWaitSeconds)
    expect(meanWaitSeconds, `${scenario} ${policy}`).toBeCloseTo(sum(waits) / 2)
    expect(ratioToYardstick).toBeCloseTo(meanWaitSeconds / results.at(-2).meanWaitSeconds)
    expect(ratioToCentralQueue).toBeCloseTo(meanWaitSeconds / results.at(-1).meanWaitSeconds)

    const lent = sum(bySite.map((site) => site.lentCpuHours))
    expect(sum(bySite.map((site) => site.borrowedCpuHours))).toBeCloseTo(lent)
    expect(lent > 0).toBe(scenario !== 'ind')
    expect(bySite[2]).toMatchObject({ meanWaitSeconds: null, borrowedCpuHours: 0 })
  }
})

test("the report stands alone, and the log's name stays text", async () => {
  const log = saveLog(lopsidedLog(), '<img src=x>&.swf')
  const { stdout } = await compare(log, '--sites', '3x4', '--seeds', '1', '--html', `${log}.html`)
  expect(stdout).toMatch(/^dec-p +default +[\d.]+ s/m)

  const page = readFileSync(`${log}.html`, 'utf8')
  const headline = /^Joining would cut the mean wait by .*/m.exec(stdout)?.[0]
  expect(page).toContain(`<h1>${headline}</h1>`)
  expect(page).toContain('&#60;img src=x&#62;&#38;.swf')
  expect(page).toContain('aria-label="alone: no job ran, federated: no job ran"')
  expect(page).not.toMatch(/<(img|script|link)|href|url\(|NaN|undefined|Infinity/)
})
