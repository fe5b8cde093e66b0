/** Submits from a folder of made-up environments, to a node that only takes what it is sent. */
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { expect, vi } from 'vitest'
import { BlobStore } from '../../../../../node/files/blob-store.ts'
import { decodePack } from '../../../../../node/files/packs/pack-format.ts'
import { readIndex } from '../../../../../node/files/packs/tree-index.ts'
import { scratch } from '../../../documents/scratch.ts'
import { scriptedNode } from '../../client/scripted-node.ts'
import { peerbatch } from '../in-process.ts'

/** `conda NAME` and `venv NAME PREFIX` make one, and `put FILE [TEXT]` a file. `python PREFIX` installs a Python. */
const FUNCTIONS = `
put() { mkdir -p "$(dirname "$1")"; printf '%s\\n' "\${2-}" > "$1"; }
python() { put $1/lib/python3.9/os.py; put $1/bin/python3.9 program; ln -s python3.9 $1/bin/python; }
conda() { put $1/conda-meta/history; python $1; mkdir $1/lib/python3.9/site-packages; }
venv() {
  put $1/pyvenv.cfg "home = $PWD/$2/bin"; mkdir -p $1/bin $1/lib/python3.9/site-packages
  ln -s $PWD/$2/bin/python $1/bin/python
}`

export async function desk(script: string, status: object = { mountsSoftware: true }) {
  const dir = scratch()
  const sh = (text: string) => execFileSync('sh', ['-ec', `${FUNCTIONS}\n${text}`], { cwd: dir })
  sh(script)
  for (const name of [
    'PYTHONNOUSERSITE',
    'PYTHONUSERBASE',
    'LD_LIBRARY_PATH',
    'CONDA_DEFAULT_ENV',
    'CONDA_PREFIX',
    'VIRTUAL_ENV',
  ])
    vi.stubEnv(name, undefined)
  vi.stubEnv('HOME', join(dir, 'home'))
  vi.stubEnv('XDG_CACHE_HOME', join(dir, 'cache'))
  const specs = []
  const node = await scriptedNode({
    'site.status': () => ({ name: 'lab', ...status }),
    'job.submit': ({ spec }) => ({ jobId: `job${specs.push(spec.spec)}`, defaults: [], remarks: [] }),
    'job.get': () => ({ state: 'running', budgetUsd: 0 }),
  } as never)
  const run = (line: string) => peerbatch(dir, 'submit', ...node.flags, ...line.split(' '))

  async function submit(line: string) {
    const { status, stderr } = await run(line)
    expect(status, stderr).toBe(0)
    return { ...specs.at(-1), stderr }
  }

  /** What a task would find, by paths from the folder: a file's text, or a link's target after an arrow. */
  async function filesOf({ software }) {
    const blobs = await BlobStore.open(node.dir)
    const files: Record<string, string> = {}
    for (const { path: top, tree } of software) {
      for (const pack of await readIndex(blobs, tree)) {
        const { entries, content } = await decodePack(await blobs.readPart(pack.sha256, 0, pack.sizeBytes), pack)
        let at = 0
        for (const entry of entries) {
          const path = `${top}/${entry.path}`.replace(`${dir}/`, '')
          const start = at
          if ('sizeBytes' in entry) at += entry.sizeBytes
          if (entry.kind === 'file') files[path] = content.toString('latin1', start, at).trim()
          else if ('to' in entry) files[path] = `-> ${entry.to.replace(`${dir}/`, '/')}`
        }
      }
    }
    return files
  }

  return { dir, node, sh, run, submit, filesOf, activate: (variable, name) => vi.stubEnv(variable, join(dir, name)) }
}
