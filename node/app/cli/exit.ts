/** Runs a command line, and turns whatever goes wrong into a message and an exit status. Only a bug shows a stack. */
import { type Command, CommanderError } from 'commander'
import { RPC_ERROR, RpcError } from '../../../protocols/rpc-errors.ts'
import { NotationError } from '../../../protocols/units.ts'
import { ActionError, errorCode, errorMessage, InputError } from '../../base/errors.ts'
import { UnreachableError } from '../client/index.ts'
import { note } from './output.ts'

export const EXIT = { done: 0, failed: 1, badInput: 2, unreachable: 3, interrupted: 130 } as const

export async function runProgram(program: Command): Promise<void> {
  takeOverExits(program)
  process.stdout.on('error', (error) => {
    // A reader such as `head` has seen enough.
    if (errorCode(error) === 'EPIPE') process.exit()
    note(`error: cannot write the output: ${error.message}`)
    process.exit(EXIT.failed)
  })
  // Losing the reader of its remarks must not stop a command, least of all a running node.
  process.stderr.on('error', () => {})
  try {
    await program.parseAsync()
  } catch (error) {
    const status = exitStatusOf(error)
    process.exitCode = status ?? EXIT.failed
    if (error instanceof CommanderError) return
    if (error instanceof Interruption) return note(`\ninterrupted: ${error.message}`)
    note(`error: ${status === undefined && error instanceof Error ? error.stack : errorMessage(error)}`)
  }
}

/** Undefined for an error that nobody foresaw. */
export function exitStatusOf(error: unknown): number | undefined {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.badInput
  if (error instanceof InputError || error instanceof NotationError) return EXIT.badInput
  if (error instanceof Interruption) return EXIT.interrupted
  if (error instanceof UnreachableError) return EXIT.unreachable
  if (error instanceof RpcError) {
    if (error.code === RPC_ERROR.unauthorized) return EXIT.unreachable
    const mistakes: number[] = [RPC_ERROR.invalidRequest, RPC_ERROR.invalidParams, RPC_ERROR.notFound]
    return mistakes.includes(error.code) ? EXIT.badInput : EXIT.failed
  }
  const refusedBySystem = error instanceof Error && 'syscall' in error
  return error instanceof ActionError || refusedBySystem ? EXIT.failed : undefined
}

function takeOverExits(command: Command): void {
  command.exitOverride((error) => {
    // An executable subcommand ends after parsing has, so there is nobody left to catch its status.
    if (error.code === 'commander.executeSubCommandAsync') process.exit(error.exitCode)
    throw error
  })
  for (const subcommand of command.commands) takeOverExits(subcommand)
}

class Interruption extends Error {
  override name = 'Interruption'
}

/**
 * Makes Ctrl-C an orderly end: `action` restores the terminal and removes partial files, and `message` tells the user
 * what carries on. A second Ctrl-C ends the process at once.
 */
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
