/** Reads the file that submit is given: a job file, or a batch script with its arguments. */
import { existsSync } from 'node:fs'
import { InputError } from '../../../base/errors.ts'
import { isScript, readScript } from '../../../documents/batch-scripts/script.ts'
import { readJobFile } from '../../../documents/job-file.ts'
import { decodeText, readBytes } from '../../../documents/text-file.ts'
import { note } from '../output.ts'
import { type SubmittedFile, scriptJob } from './script-job.ts'
import type { SpecFlags, Words } from './spec-flags.ts'

/** Undefined for a command. */
export function submittedFile({ files, command }: Words, flags: SpecFlags): SubmittedFile | undefined {
  const [path, ...args] = files
  const { sbatch, wrap } = flags
  if (wrap !== undefined) {
    if (files.length + command.length > 0)
      throw new InputError('--wrap is the whole job: give no file or command with it')
    const script = `#!/bin/sh\n${wrap}\n`
    return scriptJob(
      readScript('wrap', script, process.env, ['--job-name=wrap', ...(sbatch?.words ?? [])]),
      script,
      [],
      flags,
    )
  }
  const refuseSbatchOptions = (): void => {
    if (sbatch?.complaint) throw new InputError(sbatch.complaint)
  }
  if (path === undefined) {
    refuseSbatchOptions()
    if (command.length > 0 || flags.eachLine !== undefined) return undefined
    throw new InputError(
      'nothing to run: give a job file, a batch script, or a command after --, as in `peerbatch submit -- echo hello`',
    )
  }
  const stray = new InputError(
    `unexpected "${files[command.length > 0 ? 0 : 1]}": give one job file, or a command after --. ` +
      "A flag such as --inputs takes one value: repeat it, and quote a glob, as in --inputs '*.csv'",
  )
  const isAlone = args.length + command.length === 0
  if (!isAlone && !existsSync(path)) throw stray

  const bytes = readBytes(path)
  let isGuessed = false
  const text = scriptText(decodeText(path, bytes, () => (isGuessed = true)))
  if (!isScript(path, text)) {
    if (!isAlone) throw stray
    refuseSbatchOptions()
    return readJobFile(path, bytes)
  }
  const request = readScript(path, text, process.env, sbatch?.words)
  if (request.system !== 'slurm') refuseSbatchOptions()
  // As in `--inputs *.sh -- make`, where the shell has put a second file after the flag's own.
  if (command.length > 0 && flags.inputs && !/^#(SBATCH|\$|PBS|BSUB)/m.test(text)) throw stray
  if (isGuessed) note(`warning: ${path} is not in UTF-8: it is read as Windows-1252, and runs as UTF-8`)
  return scriptJob(request, text, [...args, ...command], flags)
}

/** A carriage return inside a line is the script's own, as in `tr -d '^M'`. */
function scriptText(text: string): string {
  return /^[^\r\n]*\r+[^\r\n]/.test(text) ? text.replaceAll('\r', '\n') : text.replace(/(?<!\r)\r+(\n|$)/g, '\n')
}
