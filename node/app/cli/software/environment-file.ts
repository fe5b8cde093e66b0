/** Has the user's own conda build an environment.yml, once for each content of the file, in the user's cache. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { basename, dirname, join, resolve } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { InputError } from '../../../base/errors.ts'
import { isFile, namesOf, textOf } from '../../../base/optional-files.ts'
import { decodeText, readBytes } from '../../../documents/text-file.ts'
import { lockFolder, lockHolder } from '../../../execution/processes/folder-lock.ts'
import { sha256Of } from '../../../files/hash-file.ts'
import { kindOf } from '../../software/environments.ts'
import { interruptibly } from '../exit.ts'
import { note } from '../output.ts'
import { userCache } from '../user-cache.ts'

const PROGRAMS = ['conda', 'mamba', 'micromamba']
/** A file that the pip section reads. */
const REQUIREMENTS = /^\s*-\s*['"]?(?:-[rc]|--requirement|--constraint)[\s=]*(?:file:)?([^\s'"]+)/gm
const EDITABLE = /^\s*-\s*['"]?(-e|--editable)\b/m
const POLL_MS = 200

/** Resolves to the environment's folder. A build that fails leaves nothing. */
export async function buildEnvironment(file: string, place: string): Promise<string> {
  const text = decodeText(file, readBytes(file))
  const requirements = Array.from(text.matchAll(REQUIREMENTS), ([, name = '']) => textOf(resolve(dirname(file), name)))
  // An editable install ties the environment to one copy of the project.
  const content = JSON.stringify([text, requirements, EDITABLE.test(text) && dirname(file)])
  const folder = join(userCache('environments'), sha256Of(content).slice(0, 16))
  const [prefix, mark] = [join(folder, 'env'), join(folder, 'built')]
  const isBuilt = (): boolean => existsSync(mark) && kindOf(prefix) === 'conda environment'
  if (isBuilt()) return prefix
  const conda = usersConda(file, place)

  return interruptibly('nothing was submitted', async (signal) => {
    const lock = (): boolean => {
      mkdirSync(folder, { recursive: true, mode: 0o700 })
      return lockFolder(folder) || lockHolder(folder)?.pid === process.pid
    }
    for (let waits = 0; !isBuilt() && !lock(); waits++) {
      if (waits === 0) note(`waiting for another submit, which is building ${file}`)
      await sleep(POLL_MS, undefined, { signal })
    }
    if (isBuilt()) return prefix
    note(`building ${file} with ${basename(conda)}, in ${prefix}`)
    try {
      for (const stale of [mark, prefix]) rmSync(stale, { recursive: true, force: true })
      // The three do not agree on a flag for this, and standard output is for the job's id.
      const child = spawn(conda, ['env', 'create', '--prefix', prefix, '--file', file], {
        cwd: dirname(file),
        env: { ...process.env, CONDA_ALWAYS_YES: 'true', MAMBA_ALWAYS_YES: 'true' },
        stdio: ['ignore', 2, 2],
      })
      const [status] = await once(child, 'exit')
      if (status !== 0 || kindOf(prefix) !== 'conda environment') {
        throw new InputError(`${place}: ${basename(conda)} could not build ${file}: mend what it reports above`)
      }
      // micromamba builds any YAML file, and the task would then run with whatever programs its host has.
      if (!namesOf(join(prefix, 'conda-meta')).some((name) => name.endsWith('.json'))) {
        throw new InputError(`${place}: ${file} installs no package: list them under \`dependencies\``)
      }
      writeFileSync(mark, '')
      return prefix
    } catch (error) {
      rmSync(folder, { recursive: true, force: true })
      throw error
    }
  })
}

function usersConda(file: string, place: string): string {
  const { CONDA_EXE = '', MAMBA_EXE = '', PATH = '' } = process.env
  const onPath = PROGRAMS.flatMap((name) => PATH.split(':').map((folder) => join(folder, name)))
  const found = [CONDA_EXE, MAMBA_EXE, ...onPath].find((path) => path.startsWith('/') && isFile(path))
  if (found) return found
  throw new InputError(
    `${place}: ${file} must be built first, and there is no conda, mamba or micromamba on PATH: ` +
      'install one, or name an environment that is built already',
  )
}
