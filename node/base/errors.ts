/** Errors that are told to the user in plain words, with no stack trace. Each message names the cause and the fix. */

/** The action could not be done: exit status 1. */
export class ActionError extends Error {
  override name = 'ActionError'
}

/** Bad usage or input: exit status 2. */
export class InputError extends Error {
  override name = 'InputError'
}

/** The code of a system error, such as ENOENT. */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error ? String(error.code) : undefined
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

export function isDiskFull(error: unknown): boolean {
  return errorCode(error) === 'ENOSPC' || errorCode(error) === 'EDQUOT'
}

/** For a synchronous step whose failure, whatever the cause, needs no report. */
export function orElse<T>(fallback: T, read: () => T): T {
  try {
    return read()
  } catch {
    return fallback
  }
}

/** Undefined if the file that `read` wants does not exist. Any other failure is thrown. */
export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read()
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return undefined
    throw error
  }
}
