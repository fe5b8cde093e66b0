import { appendFileSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Random } from '../../src/model/random.ts'
import { linesOf, sharedFederation } from '../support/shared-testnet.ts'

const TASKS = 2_000
const KILLS = 20
const TASKS_PER_KILL = Math.floor(TASKS / (KILLS + 1))
const SEED = Number(process.env.SEED ?? 1)

const federation = sharedFederation({ cpus: [2, 2, 2, 2] })
const home = federation.site(1)
const sites = [1, 2, 3, 4].map((number) => federation.site(number))

test(`${TASKS} tasks each run once while nodes are killed ${KILLS} times (SEED=${SEED})`, async () => {
  const runs = federation.scratch('runs')
  const stage = federation.scratch('stage')
  // Each kill lets more tasks end, so that on no machine can the job be over before the last.
  const script = `
    echo "$PEERBATCH_TASK_INDEX" >> ${runs}
    until [ -e ${stage}-$((PEERBATCH_TASK_INDEX / ${TASKS_PER_KILL})) ] || [ -e ${stage}-all ]; do sleep 0.25; done
    echo "$(cat salt) $PEERBATCH_TASK_INDEX" > out`
  const job = await home.submit({ script, inputs: [await home.upload('salt', 'task')], array: `0-${TASKS - 1}` })

  const random = new Random(SEED)
  const rounds = Array.from({ length: KILLS / sites.length }, () => random.sample(sites, sites.length))
  for (const [kill, victim] of rounds.flat().entries()) {
    appendFileSync(`${stage}-${kill}`, '')
    const moment = 10 + random.below(60)
    await expect.poll(() => linesOf(runs).length, { interval: 25 }).toBeGreaterThan(kill * TASKS_PER_KILL + moment)
    await victim.kill()
    await victim.start()
  }
  appendFileSync(`${stage}-all`, '')
  expect((await job.ends()).sites).toHaveLength(sites.length)

  const indexes = Array.from({ length: TASKS }, (_, index) => index)
  const ran = linesOf(runs).map(Number)
  expect(ran.sort((a, b) => a - b)).toEqual(indexes)
  expect((await job.tasks()).filter((task) => task.attempts !== 1)).toEqual([])

  const to = federation.scratch('results')
  expect(await home.cli('fetch', job.id, '--to', to)).toMatchObject({ code: 0 })
  for (const index of indexes) expect(readFileSync(join(to, `${index}/out`), 'utf8')).toBe(`task ${index}\n`)
  for (const site of sites) {
    expect(await site.warnings()).toBe('')
    expect(site.logRecords().filter((record) => record.level >= 50)).toEqual([])
  }
})
