/** What every runner promises of software, images, mounts, shared inputs and datasets. Needs bubblewrap and busybox-static. */
import { randomUUID } from 'node:crypto'
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { EMPTY_SHA256 } from '../../../protocols/tree.ts'
import { DATE_MS, greeter, storeTree } from '../../support/software.ts'
import { GATE, open } from './contract.ts'
import type { TestRunner } from './test-runner.ts'

export function busyboxFiles() {
  const applets = ['sh', 'env', 'cat', 'ls', 'id', 'grep', 'touch'].map((name) => [`bin/${name}`, '-> /bin/busybox'])
  return { 'bin/busybox': readFileSync('/bin/busybox'), ...Object.fromEntries(applets) }
}

/** A task with every kind of mount, in and around `project`, and the files that it should return. */
export async function mountedTask(project, site, store) {
  const lone = `/tmp/peerbatch-test-${randomUUID()}`
  const launch = {
    script: `set -e
      cat ../data/in ../ref/genome ../package/code ../settings ${lone} > out; greet >> out; pwd >> out
      echo made > /no-such-disk/results/new; echo more >> ${lone}; ln -s '${project}/data/in' latest
      test ! -e ../original; test -w /tmp; test -w "$TMPDIR"; test ! -w ../ref/genome; test ! -w /no-such-disk/genome`,
    cwd: `${project}/run`,
    mounts: {
      [project]: '.',
      [`${project}/settings`]: 'apart/settings',
      [lone]: 'apart/lone',
      '/no-such-disk/results': 'apart/results',
      '/no-such-disk/genome': 'ref/genome',
    },
    inputs: [
      site.input('data/in', 'in '),
      site.input('apart/settings', 'settings '),
      site.input('apart/lone', 'lone '),
      { path: 'ref/', sha256: EMPTY_SHA256, sizeBytes: 0, shared: true },
      { ...site.input('ref/genome', 'ACGT '), shared: true },
    ],
    software: [
      await greeter(`${project}/.venv`, store),
      { path: project, tree: await store({ 'package/code': 'code ', 'data/in': 'stale' }), partial: true },
    ],
  }
  const out = `in ACGT code settings lone hello${project}/run\n`
  return { launch, files: { 'run/out': out, 'apart/results/new': 'made\n', 'apart/lone': 'lone more\n' } }
}

export function keepsTheSoftwareContract(startRunner: () => Promise<TestRunner>) {
  test('tasks share one read-only copy of a shared input, see a dataset, and return neither', async () => {
    const site = await startRunner()
    const shared = (...file) => ({
      ...site.input(...file),
      shared: true,
      mode: file[2] ? 0o700 : 0o600,
      modifiedMs: DATE_MS,
    })
    const inputs = [
      { path: 'ref/', sha256: EMPTY_SHA256, sizeBytes: 0, shared: true },
      shared('ref/genome', 'ACGT'),
      shared('ref/run', '#!/bin/sh\ncat ref/genome data/big data/own reads/one', true),
      shared('data/big', 'big'),
      site.input('data/own', 'own'),
    ]
    const [folder, empty] = [join(site.scratch, 'reads'), join(site.scratch, 'unmounted')]
    for (const dir of [folder, empty]) mkdirSync(dir)
    writeFileSync(join(folder, 'one'), 'read')
    const datasets = [{ name: 'reads', folder }]
    const script = `stat -c '%i %Y' ref/genome data/big > data/out
      for file in ref/genome ref/new data/big reads/one reads/new; do (chmod u+w $file; echo > $file) && exit 1; done; ${GATE}`
    const both = [
      site.launch({ script, inputs, datasets }),
      site.launch({ script, inputs, datasets, outputs: ['data/*'] }),
    ]
    expect(site.text((await site.run({ command: ['ref/run'], inputs, datasets })).stdout)).toBe('ACGTbigownread')
    expect(await site.run({ command: ['true'], datasets: [{ name: 'reads', folder: empty }] })).toMatchObject({
      result: 'fault',
      reason: expect.stringContaining('the dataset reads is missing or empty'),
    })
    open(site)
    const [first, second] = await Promise.all(both.map(async (attempt) => site.files(await site.ended(attempt))))
    expect(first).toEqual({ 'data/out': expect.stringMatching(`^(\\d+ ${Math.floor(DATE_MS / 1000)}\n){2}$`) })
    expect(second).toEqual({ ...first, 'data/own': 'own' })
  })

  test("a task finds parts of its folder at absolute paths, and the machine's own stay as they were", async () => {
    const site = await startRunner()
    const store = (files) => storeTree(site, files)
    const project = join(site.scratch, 'my project')
    mkdirSync(project)
    writeFileSync(join(project, 'original'), '')
    const task = await mountedTask(project, site, store)
    const [outcome, linked] = await Promise.all([
      site.run(task.launch),
      site.run({ ...task.launch, outputs: ['run/latest'], linkTargets: true }),
    ])
    expect(site.files(linked)).toEqual({ 'data/in': 'in ' })
    expect([outcome.reason, site.text(outcome.stderr), site.files(outcome)]).toEqual([undefined, '', task.files])
    expect(outcome.foldersAndLinks).toMatchObject([{ path: 'run/latest', link: '../data/in' }])
    expect([readdirSync(project), existsSync('/no-such-disk')]).toEqual([['original'], false])
  })

  test('a task finds its software read-only at its own path, whatever the machine has there', async () => {
    const site = await startRunner()
    const store = (files) => storeTree(site, files)
    const [changed, moved] = [join(site.scratch, 'changed'), join(site.scratch, 'moved')]
    for (const dir of [changed, moved]) mkdirSync(dir)
    writeFileSync(join(changed, 'newer'), '')
    const absent = await greeter('/home/no one/env', store)
    const outer = { path: changed, tree: await store({ own: '' }), variables: { A: 'outer', B: 'outer' } }
    const inner = await greeter(`${changed}/.venv`, store, 'inner')
    const image = { name: 'box', arch: process.arch, variables: { PATH: '/bin', A: 'image' } }
    image.tree = await store({ ...busyboxFiles(), 'etc/mark': 'box' })
    const project = { path: join(site.scratch, 'project'), tree: await store({ code: 'snapshot ' }), partial: true }
    mkdirSync(project.path)
    chmodSync(project.path, 0o777)
    for (const name of ['code', 'data']) writeFileSync(join(project.path, name), name)
    const inProject = site.run({ script: `cd '${project.path}' && cat code data && touch new`, software: [project] })
    const software = [await greeter(moved, store)]
    const stranded = ['greet', 'greet || true'].map((last) =>
      site.launch({ script: `echo >> "$OUT/began"; ${GATE}; ${last}`, software }),
    )
    const outcomes = await Promise.all([
      site.run({ command: ['greet'], software: [absent] }),
      site.run({ script: `stat -c %Y '${absent.path}/bin/greet'; ! touch '${absent.path}/x'`, software: [absent] }),
      site.run({ script: `ls -A '${changed}'; greet; echo $A $B`, env: { B: 'job' }, software: [inner, outer] }),
      site.run({ script: 'cat /etc/mark; echo " $A"; greet > out; ! ls /usr', image, software: [absent] }),
    ])
    expect(outcomes.map(({ result, stdout }) => `${result} ${site.text(stdout)}`)).toEqual([
      'succeeded hello',
      `succeeded ${Math.floor(DATE_MS / 1000)}\n`,
      'succeeded .venv\nown\ninnerouter job\n',
      'succeeded box image\n',
    ])
    expect([(await inProject).result, site.text((await inProject).stdout)]).toEqual(['succeeded', 'snapshot data'])
    expect(site.files(outcomes[3])).toEqual({ out: 'hello' })
    expect([existsSync(absent.path), existsSync(inner.path)]).toEqual([false, false])

    await expect.poll(() => site.lines('began')).toHaveLength(2)
    renameSync(moved, `${moved}-away`)
    open(site)
    for (const attempt of stranded) {
      expect(await site.ended(attempt)).toMatchObject({ result: 'fault', reason: expect.stringContaining('was moved') })
    }
  })
}
