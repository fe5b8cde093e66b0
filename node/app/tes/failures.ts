/** Errors as a TES client is told them: with the field of its task that they are about. */
import { getSystemErrorMap } from 'node:util'
import { NotationError } from '../../../protocols/units.ts'
import { ActionError, InputError } from '../../base/errors.ts'
import { StorageFullError } from '../../files/storage-errors.ts'
import { ForbiddenError } from '../service/errors.ts'

/** Whether its message is meant for users. Any other error is a fault of the node. */
export function isRefusal(error: unknown): error is Error {
  return [InputError, ActionError, ForbiddenError, StorageFullError].some((kind) => error instanceof kind)
}

/** Runs `work`, and puts `field` before the message of what it throws. */
export async function inField<T>(field: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work()
  } catch (error) {
    if (error instanceof NotationError) throw new InputError(`${field}: ${error.message}`)
    if (error instanceof ForbiddenError) throw new ForbiddenError(`${field}: ${error.message}`)
    if (error instanceof InputError) throw new InputError(`${field}: ${error.message}`)
    throw isRefusal(error) ? new ActionError(`${field}: ${error.message}`) : error
  }
}

/** For a `catch`. The system's own message would name a file by its descriptor. */
export function failedTo(action: string): (error: NodeJS.ErrnoException) => never {
  return (error) => {
    const [, cause] = getSystemErrorMap().get(error.errno ?? 0) ?? []
    throw cause ? new ActionError(`the node cannot ${action}: ${cause}`) : error
  }
}
