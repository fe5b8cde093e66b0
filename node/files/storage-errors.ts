/** Why a store refuses a file. Either way nothing of the file is kept. */
import { ActionError, errorCode, InputError, isDiskFull } from '../base/errors.ts'

/** The disk is full, or the site's quota is used up. */
export class StorageFullError extends ActionError {
  override name = 'StorageFullError'
}

/** The bytes are not those that their hash or size promised. */
export class MismatchError extends InputError {
  override name = 'MismatchError'
}

export const FREE_THE_DISK = 'free some space there, or remove ended jobs with `peerbatch delete`'

/** Puts the system's "no space" errors in `dir` into plain words, and leaves others as they are. */
export function explainFullDisk(error: unknown, dir: string): unknown {
  if (!isDiskFull(error)) return error
  const cause = errorCode(error) === 'ENOSPC' ? 'is full' : "has reached this account's quota"
  return new StorageFullError(`the disk that holds ${dir} ${cause}: ${FREE_THE_DISK}`, { cause: error })
}
