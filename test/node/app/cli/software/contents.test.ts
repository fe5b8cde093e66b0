/** What travels of an environment, and from outside it. */
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { readElf } from '../../../../../node/app/cli/software/elf.ts'
import { scratch } from '../../../documents/scratch.ts'
import { desk } from './desk.ts'

const SITE = 'lib/python3.9/site-packages'
const under = (files, top) =>
  Object.keys(files)
    .filter((path) => path.startsWith(top) && !path.includes('.venv'))
    .sort()

test('a Python with a folder of its own travels in place, and a shared one as a copy with its library', async () => {
  const { submit, filesOf } = await desk(`conda mini; put mini/pkgs/a; put mini/envs/b/c; put mini/${SITE}/other.py
    python local; put local/bin/unrelated; venv a mini; venv b local`)
  expect(await filesOf(await submit('--software a -- a'))).toEqual({
    'a/pyvenv.cfg': expect.any(String),
    'a/bin/python': '-> /mini/bin/python3.9',
    'mini/bin/python': '-> python3.9',
    'mini/bin/python3.9': 'program',
    'mini/conda-meta/history': '',
    'mini/lib/python3.9/os.py': '',
  })
  expect(await filesOf(await submit('--software b -- a'))).toEqual({
    'b/pyvenv.cfg': expect.any(String),
    'b/bin/python': 'program',
    'local/lib/python3.9/os.py': '',
  })
})

test("the system's and the user's packages travel where Python would read them", async () => {
  const { dir, sh, submit, filesOf } = await desk(
    `python local; put local/${SITE}/system.py; put home/.local/${SITE}/own.py; venv v local`,
  )
  const packages = async () =>
    Object.keys(await filesOf(await submit('--software v -- a'))).filter((path) => path.includes(SITE))
  expect(await packages()).toEqual([])
  sh('echo "include-system-site-packages = true" >> v/pyvenv.cfg')
  expect(await packages()).toEqual([`home/.local/${SITE}/own.py`, `local/${SITE}/system.py`])
  expect((await submit('--software v -- a')).software[0].variables.PYTHONUSERBASE).toBe(`${dir}/home/.local`)
  vi.stubEnv('PYTHONNOUSERSITE', '1')
  expect(await packages()).toEqual([`local/${SITE}/system.py`])
})

const PROJECT = `python local; venv p/.venv local; site=p/.venv/${SITE}
  for file in pyproject.toml .env .git/config data/big.csv data/get.py notes.py single.py pkg/__init__.py pkg/table.csv \\
    pkg/.env pkg/lab/site.key pkg/lab/site.yaml tests/__init__.py; do put p/$file; done`

test.each([
  ['a path in a .pth file', 'put $site/p.pth $PWD/p', []],
  [
    'an egg-link',
    'put $site/p.egg-link $PWD/p; put p/p.egg-info/top_level.txt single',
    ['p.egg-info/top_level.txt', 'single.py'],
  ],
  [
    'what a package imports',
    'put $site/p.pth $PWD/p; put p/pkg/__init__.py "import single, data.get"',
    ['data/get.py', 'single.py'],
  ],
  [
    'a finder',
    `put $site/p.pth "import __editable___p_finder; __editable___p_finder.install()"
     put $site/__editable___p_finder.py "MAPPING: dict[str, str] = {'pkg': '$PWD/p/pkg', 'single': '$PWD/p/single'}"`,
    ['single.py'],
  ],
])('of an editable install only the code travels: %s', async (_, script, more) => {
  const { submit, filesOf } = await desk(`${PROJECT}; ${script}`)
  const expected = ['pkg/__init__.py', 'pkg/table.csv', ...more].map((path) => `p/${path}`).sort()
  expect(under(await filesOf(await submit('--software p/.venv -- a')), 'p/')).toEqual(expected)
})

test("a key among an editable package's files stays at home, unless its folder is named", async () => {
  const { dir, submit, filesOf } = await desk(`${PROJECT}; put $site/p.pth $PWD/p; put p/pkg/credentials/__init__.py
    put p/pkg/credentials/service.json '-----BEGIN PRIVATE KEY-----\\n'`)
  const job = await submit('--software p/.venv -- a')
  const sent = ['p/pkg/__init__.py', 'p/pkg/credentials/__init__.py', 'p/pkg/table.csv']
  expect(under(await filesOf(job), 'p/')).toEqual(sent)
  expect(job.stderr).toContain(`service.json (it may be a key: --software ${dir}/p/pkg/credentials sends it)`)

  const named = await submit('--software p/.venv --software p/pkg/credentials -- a')
  expect(under(await filesOf(named), 'p/')).toEqual([...sent, 'p/pkg/credentials/service.json'].sort())
  expect(named.stderr).not.toContain('may be a key')
})

test('a package that travels as an editable install is not also an input', async () => {
  const { submit } = await desk(`python local; venv .venv local; put .venv/${SITE}/p.pth $PWD
    put pyproject.toml; put pkg/__init__.py; put near.py; put train.py "import pkg, near"`)
  const { inputs } = await submit('--software .venv -- python train.py')
  expect(inputs.map(({ path }) => path)).toEqual(['train.py', 'near.py'])
})

test('links lead to the same content at a host, under either spelling of the folder', async () => {
  const { dir, submit, filesOf } = await desk(`put disk/t/a a; put out/file f; put out/dir/inner i; ln -s . out/dir/self
    ln -s $PWD/out/dir out/dir/loop; ln -s disk spelt; cd disk/t; ln -s a near; ln -s ../../spelt/t/a round
    ln -s ../../out/file file; ln -s ../../out/dir dir; ln -s nowhere dangling; ln -s /dev/null null; ln -s .. up
    put "$(printf 'caf\\351')"`)
  const job = await submit('--software spelt/t -- a')
  expect(job.software.map(({ path }) => path)).toEqual([`${dir}/spelt/t`, `${dir}/disk/t`])
  expect(job.software[0].tree).toEqual(job.software[1].tree)
  expect(job.stderr).toContain('(its name is not UTF-8)')
  expect(await filesOf({ software: job.software.slice(1) })).toEqual({
    'disk/t/a': 'a',
    'disk/t/near': '-> a',
    'disk/t/round': '-> /disk/t/a',
    'disk/t/file': 'f',
    'disk/t/dir/inner': 'i',
    'disk/t/dir/self': '-> /disk/t/dir',
    'disk/t/dir/loop': '-> /disk/t/dir',
    'disk/t/dangling': '-> nowhere',
    'disk/t/null': '-> /dev/null',
    'disk/t/up': '-> /disk',
  })
})

test("programs say where they can run, and take this machine's libraries along", async () => {
  const { dir, sh, submit, filesOf } = await desk('mkdir -p t/bin t/share other/bin; cp /bin/bash t/bin')
  const foreign = readFileSync('/bin/true')
  foreign.writeUInt16LE(243, 18)
  for (const path of ['t/share/a', 't/share/b', 'other/bin/a']) writeFileSync(join(dir, path), foreign, { mode: 0o755 })
  const job = await submit('--software t -- a')
  const libraries = `${dir}/t/.peerbatch-libraries`
  expect(job.software).toMatchObject([{ arch: process.arch, searchPaths: { LD_LIBRARY_PATH: [libraries] } }])
  const loaded = String(sh('ldd /bin/bash')).match(/lib(?!c\.|dl\.|m\.)\S+(?= =>)/g)
  expect(under(await filesOf(job), 't/.')).toEqual(loaded.map((name) => `t/.peerbatch-libraries/${name}`).sort())
  const newest = sh(`ldd -v /bin/bash | grep -v ld-linux | grep -o 'GLIBC_[0-9][0-9.]*' | sort -V | tail -1`)
  expect(job.software[0].libc).toBe(`${newest}`.trim().replace('GLIBC_', 'glibc '))
  expect((await submit('--software other -- a')).software[0].arch).toBe('riscv64')
})

test("the shell's library folders are kept where they travel, as that of a cluster's Python does", async () => {
  const { dir, submit } = await desk('python apps/3.9.1; put other/lib/a; venv v apps/3.9.1')
  vi.stubEnv('LD_LIBRARY_PATH', `${dir}/other/lib:${dir}/apps/3.9.1/lib`)
  expect((await submit('--software v -- a')).software[0].searchPaths.LD_LIBRARY_PATH).toEqual([`${dir}/apps/3.9.1/lib`])
})

test("an environment's settings for pip and conda stay at home, with their logins", async () => {
  const { submit, filesOf } = await desk(
    'conda c; venv v c; put c/.condarc token; put v/pip.conf token; put v/own kept',
  )
  const texts = Object.values(await filesOf(await submit('--software v --software c -- a')))
  expect([texts.includes('token'), texts.includes('kept')]).toEqual([false, true])
})

test('a damaged program is read without a fault', () => {
  const [file, whole] = [join(scratch(), 'program'), readFileSync('/bin/true')]
  const damage = fc.array(fc.tuple(fc.nat(1023), fc.nat(255)), { maxLength: 40 })
  const property = fc.property(damage, fc.nat(whole.length), (changes, length) => {
    const bytes = Buffer.from(whole)
    for (const [at, value] of changes) bytes[at] = value
    writeFileSync(file, bytes.subarray(0, whole.length - (length % 2) * length))
    expect(readElf(file)?.libc ?? 'musl').toMatch(/^(glibc [\d.]+|musl)$/)
  })
  fc.assert(property, { seed: 1, numRuns: 100 })
})
