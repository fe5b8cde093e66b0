/** The draft of the job that submit's arguments describe, with paths that name this machine's files. */
import { resolve } from 'node:path'
import { readCommandLines } from '../../../documents/command-lines.ts'
import { JobDraft } from '../../../documents/drafts/job-draft.ts'
import { readSweepFile } from '../../../documents/sweep-file.ts'
import { withHome } from '../home-path.ts'
import { note } from '../output.ts'
import type { SpecFlags, Words } from './spec-flags.ts'
import { submittedFile } from './submitted-file.ts'

export type { InputRequest } from '../../../documents/drafts/job-draft.ts'

export class SpecDraft extends JobDraft {
  constructor(words: Words, flags: SpecFlags) {
    super(submittedFile(words, flags), words.command, flags, {
      folder: process.cwd(),
      workdirAt: (folder, path) => resolve(folder, withHome(path)),
      readSweep: (path) => readSweepFile(path, note),
      readLines: readCommandLines,
    })
  }
}
