/** Ctrl-C as an orderly end: the terminal is restored, partial files go, and the user learns what carries on. */

export class Interruption extends Error {
  override name = 'Interruption'
}

/** A second Ctrl-C ends the process at once. */
export async function interruptibly<T>(message: string, action: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const interrupted = new AbortController()
  const interrupt = (): void => interrupted.abort()
  process.once('SIGINT', interrupt)
  try {
    return await action(interrupted.signal)
  } catch (error) {
    throw interrupted.signal.aborted ? new Interruption(message) : error
  } finally {
    process.off('SIGINT', interrupt)
  }
}
