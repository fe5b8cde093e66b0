/** Every command that `peerbatch` has, with those of the executables that it starts. */
import type { Command } from 'commander'
import { vi } from 'vitest'
import { runProgram } from '../../node/app/cli/exit.ts'
import { createProgram } from '../../node/app/cli/program.ts'

/** The caller must have mocked exit.ts, since the executables give their programs only to `runProgram`. */
export async function loadCommands() {
  const { mock } = vi.mocked(runProgram).mockResolvedValue()
  await (await import('../../testnet/main.ts')).main()
  await import('../../testnet/simulator/main.ts')
  await import('../../testnet/bench/main.ts')
  const [testnet, simulate, bench] = mock.calls.map(([program]) => program)
  const EXECUTABLES = { testnet, simulate, bench }

  /** By their names as they are typed. */
  function commandsOf(command: Command, name: string): [string, Command][] {
    const own = EXECUTABLES[name] ?? command
    const below = own.commands.flatMap((sub) => commandsOf(sub, `${name} ${sub.name()}`.trim()))
    return name ? [[name, own], ...below] : below
  }
  const PROGRAM = createProgram([])
  return { PROGRAM, EXECUTABLES, COMMANDS: new Map(commandsOf(PROGRAM, '')) }
}
