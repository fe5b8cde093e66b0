/** The last release, built from this repository's history: its site folders open, and its nodes are peers. */
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { newLab, released } from '../support/lab.ts'
import { PEERBATCH } from '../support/testnet.ts'

const statesOf = async (site, jobId) => (await site.tasks(jobId)).map(({ state }) => state)

test('a site folder with finished, running and queued jobs opens, and loses nothing', async () => {
  const lab = newLab()
  const site = await lab.add('lab', { program: released(), cpus: 3 })
  const cwd = lab.folder('mkdir -p data/empty; echo 42 > data/in')
  const gate = join(cwd, 'gate')
  const gated = `echo before; until [ -e ${gate} ]; do sleep 0.1; done; echo after; echo done > out`
  const finished = await site.submit('--array 1-2 --inputs data --wait --to first', 'seq 5000; cp data/in out', cwd)
  const [running, unwanted] = [await site.submit('', gated), await site.submit('', 'sleep 600')]
  for (const jobId of [running, unwanted]) await expect.poll(() => statesOf(site, jobId)).toEqual(['running'])
  const queued = await site.submit('--cpus 3 --inputs data', 'ls data; cp data/in out', cwd)
  await expect.poll(() => statesOf(site, queued)).toEqual(['queued'])
  const before = [await site.tasks(finished), await site.logs(finished)]
  await site.node.end()

  site.program = PEERBATCH
  await site.start()
  expect([await site.tasks(finished), await site.logs(finished)]).toMatchObject(before)
  expect(await site.logs(running)).toBe('before\n')
  expect((await site.cli(['cancel', unwanted])).code).toBe(0)
  await expect.poll(() => statesOf(site, unwanted)).toEqual(['cancelled'])
  writeFileSync(gate, '')
  for (const jobId of [finished, running, queued]) {
    expect((await site.cli(['wait', jobId])).code).toBe(0)
    await site.cli(['fetch', jobId, '--to', jobId], cwd)
  }
  const outputs = [`${finished}/1`, `${finished}/2`, running, queued].map((dir) =>
    readFileSync(join(cwd, dir, 'out'), 'utf8'),
  )
  expect(outputs).toEqual(['42\n', '42\n', 'done\n', '42\n'])
  expect([await site.logs(running), await site.logs(queued)]).toEqual(['before\nafter\n', 'empty\nin\n'])
  expect(await site.tasks(running)).toMatchObject([{ attempts: 1 }])
})

test("an old node and a new one run each other's ordinary jobs, and the old one is sent no other", async () => {
  const lab = newLab()
  const old = await lab.add('old', { program: released() })
  const young = await lab.add('young')
  const cwd = lab.folder('mkdir -p data/empty linked; echo 42 > data/in; touch data/nothing; ln -s x linked/y')
  for (const [home, host] of [
    [old, young],
    [young, old],
  ]) {
    const script = 'ls data; mkdir d; echo {index} $PEERBATCH_SITE $(cat data/in) > d/out'
    const jobId = await home.submit(
      `--site ${host.name} --array 1-2 --inputs data --wait --to ${home.name}`,
      script,
      cwd,
    )
    expect(readFileSync(join(cwd, home.name, '2/d/out'), 'utf8')).toBe(`2 ${host.name} 42\n`)
    expect(await home.logs(jobId)).toBe('empty\nin\nnothing\n')
  }
  writeFileSync(join(cwd, 'job.sh'), '#!/bin/bash\n#SBATCH -o log\nwc -l < data/in\n')
  const sent = await young.cli('submit --site old --inputs data --wait --to counted job.sh'.split(' '), cwd)
  expect(readFileSync(join(cwd, 'counted/log'), 'utf8'), sent.stderr).toBe('1\n')
  const reasonOf = async (jobId) => (await young.call('job.get', { jobId })).reason
  for (const [flags, script, lack] of [
    ['--inputs linked', 'true', 'carry links'],
    ['--software data', 'true', 'mount software'],
    ['--outputs out', 'mkdir out', 'carry links'],
    ['', 'echo {index}', 'leave braces'],
    ['', 'seq 3000000', 'keep long logs'],
  ]) {
    const jobId = await young.submit(`--site old ${flags}`, script, cwd)
    await expect.poll(() => reasonOf(jobId)).toContain(`old must upgrade peerbatch to ${lack}`)
  }
})
