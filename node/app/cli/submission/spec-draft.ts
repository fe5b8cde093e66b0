/** The draft of the job that submit's arguments describe, with paths that name this machine's files. */
import { resolve } from 'node:path'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { InputError } from '../../../base/errors.ts'
import type { ScriptRequest } from '../../../documents/batch-scripts/request.ts'
import { readDependencyFlag } from '../../../documents/batch-scripts/slurm.ts'
import { readCommandLines } from '../../../documents/command-lines.ts'
import { JobDraft } from '../../../documents/drafts/job-draft.ts'
import { readSweepFile } from '../../../documents/sweep-file.ts'
import { withHome } from '../home-path.ts'
import { note } from '../output.ts'
import type { SubmittedScript } from './script-job.ts'
import type { SpecFlags, Words } from './spec-flags.ts'
import { submittedFile } from './submitted-file.ts'

export class SpecDraft extends JobDraft {
  readonly script: SubmittedScript | undefined
  /** What --dependency says. As under sbatch, it replaces what the job itself waits for. */
  readonly #dependency: ScriptRequest | undefined
  readonly #hasAfterFlag: boolean

  constructor(words: Words, flags: SpecFlags) {
    const file = submittedFile(words, flags)
    super(file, words.command, flags, {
      folder: process.cwd(),
      workdirAt: (folder, path) => resolve(folder, withHome(path)),
      readSweep: (path) => readSweepFile(path, note),
      readLines: readCommandLines,
    })
    this.script = file?.script
    this.#dependency = flags.dependency === undefined ? undefined : readDependencyFlag(flags.dependency)
    this.#hasAfterFlag = flags.after !== undefined
  }

  override toSpec(inputs: Parameters<JobDraft['toSpec']>[0]): JobSpec {
    const spec = super.toSpec(inputs)
    if (!this.#dependency) return spec
    const { after, isSingleton } = this.#dependency
    if (isSingleton && !spec.name)
      throw new InputError('--dependency: singleton goes by the name of the job: give --name')
    this.afterNames.splice(0, Infinity, ...(isSingleton && spec.name ? [spec.name] : []))
    const all = [...(this.#hasAfterFlag ? (spec.after ?? []) : []), ...after]
    return { ...spec, after: all.length > 0 ? all : undefined }
  }
}
