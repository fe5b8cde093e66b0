/** Environment modules, with Lmod. The site `lab` has none, and `uni` lends its own. */
import { execFileSync } from 'node:child_process'
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { freePort } from '../../node/app/setup/free-port.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { loadModules } from '../../node/execution/modules/loading.ts'
import { withModuleFolders } from '../../node/execution/modules/module-folders.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { Lab, type Site } from '../support/lab.ts'
import { moduleTree } from '../support/module-tree.ts'
import { launch } from '../support/processes.ts'
import { PEERBATCH } from '../support/testnet.ts'

const sites = new Lab()
chmodSync(sites.dir, 0o755)
const { core, apps, add, write } = moduleTree(sites.folder())
let lab: Site
let uni: Site

beforeAll(async () => {
  lab = await sites.add('lab', { settings: `workers: { listen: "127.0.0.1:${await freePort()}" }\n` })
  // As under systemd, the node has no MODULEPATH, and only a login shell learns it.
  const home = sites.folder()
  write(join(home, '.bash_profile'), `echo Welcome; module use ${core}; module load gcc/13 matlab\n`)
  vi.stubEnv('HOME', home)
  vi.stubEnv('PEERBATCH_MODULES', undefined)
  uni = await sites.add('uni')
  await uni.node.says('listed the modules')
})

afterAll(async () => {
  vi.unstubAllEnvs()
  await sites.end()
})

async function printed(site: Site, flags: string, script: string) {
  const jobId = await site.submit(flags, script)
  const job = await site.call('job.wait', { jobId, timeoutSeconds: 60 })
  expect(job, JSON.stringify(await site.tasks(jobId))).toMatchObject({ state: 'succeeded' })
  return site.logs(jobId)
}

async function whyWaiting(site: Site, flags: string, words: string) {
  const jobId = await site.submit(flags, 'true')
  await expect.poll(async () => (await site.cli(['status', jobId])).stdout).toContain(words)
  return jobId
}

test("a guest's task goes where its modules are, and sees their folders and no others", async () => {
  const script = `echo $PEERBATCH_SITE $(gcc) $(mpicc) $(appended) $CC; ls ${apps} ${apps}/gcc $SCRATCH; ! touch ${apps}/gcc/12/x`
  const words = (await printed(lab, '--site any --module foss --module openmpi/4', script)).split(/\s+/)
  const listed = words.filter((word) => word && !word.endsWith(':'))
  expect(listed).toEqual('uni gcc-12 mpi-for-12 appended gcc-12 apps gcc openmpi 12'.split(' '))
})

test("a module that the profile has loaded is loaded afresh, after the job's software and under its variables", async () => {
  expect(await printed(uni, '--module gcc', 'gcc; echo $CC; ! command -v matlab')).toBe('gcc-13\ngcc-13\n')
  const own = sites.folder('mkdir bin; printf "#!/bin/sh\\necho own" > bin/gcc; chmod +x bin/gcc')
  expect(await printed(uni, `--module gcc --software ${own} --env CC=mine`, 'gcc; echo $CC')).toBe('own\nmine\n')
})

test('a task waits, and says why, for a module that is missing, out of order or not lent', async () => {
  await Promise.all([
    whyWaiting(lab, '--module gcc --module openmpi', 'lacks the module openmpi, unless it comes after'),
    whyWaiting(lab, '--module matlab', 'lacks the module matlab, or does not lend it'),
  ])
  expect(await printed(uni, '--module matlab', 'matlab')).toBe('licensed\n')
})

test('modules that are added or removed are noticed', async () => {
  const jobId = await whyWaiting(uni, '--module julia', 'lacks the module julia')
  expect((await uni.cli(['explain', jobId])).stdout).toContain('lacks the module julia')
  add('julia/1.10', 'julia', 'julia')
  await expect.poll(() => readFileSync(join(uni.dir, 'modules-local.json'), 'utf8')).toContain('julia')
  expect(await uni.call('job.wait', { jobId, timeoutSeconds: 60 })).toMatchObject({ state: 'succeeded' })
  rmSync(join(core, 'julia'), { recursive: true })
  await expect.poll(() => readFileSync(join(uni.dir, 'modules-local.json'), 'utf8')).not.toContain('julia')
  await whyWaiting(uni, '--module julia', 'lacks the module julia')
})

test('a task does not run without a module that cannot be loaded, or that a sandbox may not show', async () => {
  const ran = join(sites.dir, 'ran')
  add('zlib/1', 'zlib', 'zlib', { lua: 'if mode() == "load" then LmodError("out of order") end' })
  add('hdf5/1', 'h5dump', 'hdf5')
  chmodSync(join(apps, 'hdf5'), 0o750)
  await expect.poll(() => readFileSync(join(uni.dir, 'modules-local.json'), 'utf8')).toMatch(/hdf5.*zlib/)
  const failure = async (site: Site, module: string, words: RegExp) => {
    const jobId = await site.submit(`--site any --module ${module}`, `touch ${ran}`)
    await expect.poll(async () => (await site.cli(['explain', jobId])).stdout).toMatch(words)
    await site.call('job.cancel', { jobId })
  }
  await Promise.all([
    failure(uni, 'zlib', /cannot load the module zlib: .*out of order/),
    failure(lab, 'hdf5', /may not show .*hdf5.*closed to other accounts/),
  ])
  expect(existsSync(ran)).toBe(false)
})

test('a remote worker says which modules it has', async () => {
  const dir = sites.folder()
  const { token } = await lab.call('worker.token')
  const worker = launch([process.execPath, PEERBATCH, 'worker', '--join', token, '--dir', dir])
  try {
    expect(await printed(lab, '--module matlab', 'echo $PEERBATCH_SITE $(matlab)')).toBe('lab licensed\n')
  } finally {
    await worker.end()
    await endLocalWorker(siteFolder(dir))
  }
})

test('a module counts as loaded only if it is there in the end, with its programs', async () => {
  write(join(core, 'shy/1'), '#%Module\nbreak\n')
  add('gone/1', 'gone', 'gone')
  rmSync(join(apps, 'gone'), { recursive: true })
  await Promise.all([
    expect(loadModules(['shy'])).rejects.toThrow('cannot load the module shy'),
    expect(loadModules(['gcc/12', 'gcc/13'])).rejects.toThrow('cannot load the module gcc/12'),
    expect(loadModules(['gone'])).rejects.toThrow(/gone\/1\/bin is missing/),
  ])
})

test('a set of modules is worked out once, and again when a module file changes', async () => {
  add('gsl/2', 'gsl', 'gsl', { lua: 'setenv("GSL", "as the shell has it")' })
  vi.stubEnv('GSL', 'as the shell has it')
  const first = await loadModules(['gsl'])
  expect(first.variables.GSL).toBe('as the shell has it')
  expect(await loadModules(['gsl'])).toBe(first)
  add('gsl/3', 'gsl', 'gsl')
  expect((await loadModules(['gsl'])).names).toEqual(['gsl/3'])
})

test('a sandbox shows where links lead, and no more of a shared folder than its programs and libraries', async () => {
  write(join(apps, 'store/tool-x7f/tool'), '#!/bin/sh\n')
  for (const folder of ['bin', 'lib']) mkdirSync(join(apps, folder))
  execFileSync('ln', ['-s', '../store/tool-x7f/tool', join(apps, 'bin')])
  write(join(core, 'tools/1.lua'), `prepend_path("PATH", "${apps}/bin") prepend_path("PYTHONPATH", os.getenv("HOME"))`)
  chmodSync(process.env.HOME as string, 0o755)
  const shown = await withModuleFolders([], await loadModules(['tools']))
  expect(shown.sort()).toEqual(['bin', 'lib', 'store/tool-x7f'].map((folder) => join(apps, folder)))
})

test('sticky modules are loaded before those that are named', async () => {
  add('base/1', 'base', 'base', { lua: 'add_property("lmod", "sticky")' })
  const loaded = await loadModules(['gcc/12'], 'module load base')
  expect(loaded.names).toEqual(['base/1', 'gcc/12'])
  expect(loaded.searchPaths.PATH).toEqual(['gcc/12', 'base/1'].map((name) => join(apps, name, 'bin')))
})
