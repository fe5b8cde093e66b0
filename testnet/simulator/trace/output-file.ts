/** The file that `--schedule` or `--html` names. It is checked before the replay, and written after it. */
import { accessSync, constants, createWriteStream, existsSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { ActionError, errorCode, errorMessage, InputError } from '../../../node/base/errors.ts'

export async function writeOutputFile(what: string, path: string, pieces: Iterable<string>): Promise<void> {
  try {
    await pipeline(pieces, createWriteStream(path))
  } catch (error) {
    throw new ActionError(`cannot write the ${what} to ${path}: ${errorMessage(error)}`)
  }
}

/** Leaves the file as it is, so that an earlier result survives a run that fails. */
export function checkOutputFile(flag: string, path: string, logPath: string): void {
  const fault = whyUnwritable(path, logPath)
  if (fault) throw new InputError(`${flag} ${path}: ${fault}`)
}

function whyUnwritable(path: string, logPath: string): string | undefined {
  try {
    const output = statSync(path, { throwIfNoEntry: false })
    if (output?.isDirectory() || path.endsWith('/')) return 'this is a folder: name a file'
    const log = existsSync(logPath) ? statSync(logPath) : undefined
    if (output?.isFile() && output.ino === log?.ino && output.dev === log.dev) {
      return 'this is the log itself, which would be overwritten: name another file'
    }
    accessSync(output ? path : `${dirname(path)}/`, constants.W_OK)
    return undefined
  } catch (error) {
    const code = errorCode(error)
    if (code === 'ENOENT' || code === 'ENOTDIR') return `there is no folder ${dirname(path)}: make it first`
    return `cannot be written (${code ?? errorMessage(error)}): choose another place`
  }
}
